package sweep_test

import "npulab/test/testenv"

func init() { testenv.CollectRarely() }
