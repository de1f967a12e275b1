package quant_test

import "npulab/test/testenv"

func init() { testenv.CollectRarely() }
