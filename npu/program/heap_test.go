package program_test

import "npulab/test/testenv"

func init() { testenv.CollectRarely() }
