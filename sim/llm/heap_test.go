package llm_test

import "npulab/test/testenv"

func init() { testenv.CollectRarely() }
