package program_test

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"npulab/test/synth"
)

// fields lists the numbers, flags and lists in a value that a program stores.
func fields(v reflect.Value) (all []reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		return fields(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); f.IsExported() && f.Tag.Get("json") != "-" {
				all = append(all, fields(v.Field(i))...)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			all = append(all, fields(v.Index(i))...)
		}
		if v.Len() > 0 {
			all = append(all, v)
		}
	case reflect.Int, reflect.Uint8, reflect.Bool:
		all = append(all, v)
	}
	return all
}

// mutate changes one field a little, or drops or repeats an item of a list.
func mutate(random *rand.Rand, field reflect.Value) {
	switch field.Kind() {
	case reflect.Int:
		field.SetInt(field.Int() + []int64{-1, 1, 7, -field.Int()}[random.IntN(4)])
	case reflect.Uint8: // a type
		field.SetUint(random.Uint64N(16))
	case reflect.Bool:
		field.SetBool(!field.Bool())
	default:
		i := random.IntN(field.Len())
		head := reflect.AppendSlice(reflect.Zero(field.Type()), field.Slice(0, i))
		if random.IntN(2) == 0 {
			head = reflect.Append(head, field.Index(i), field.Index(i))
		}
		field.Set(reflect.AppendSlice(head, field.Slice(i+1, field.Len())))
	}
}

func TestCheckRefusesAllThatVerifyRefuses(t *testing.T) {
	var refused, onlyByCheck int
	for seed := range *seeds {
		p, _ := synth.Program(t, seed)
		random, all := synth.Rand(seed), fields(reflect.ValueOf(p))
		for range 40 {
			field := all[random.IntN(len(all))]
			was := reflect.ValueOf(field.Interface())
			mutate(random, field)
			switch verified, checked := p.Module().Verify(), p.Check(); {
			case verified != nil && checked == nil:
				t.Fatalf("seed %d: Check accepts a program of which Verify says: %v", seed, verified)
			case verified != nil:
				refused++
			case checked != nil:
				onlyByCheck++
			}
			field.Set(was)
		}
		if err := p.Check(); err != nil {
			t.Fatalf("seed %d: the program was not put back: %v", seed, err)
		}
	}
	if min(refused, onlyByCheck) < *seeds {
		t.Errorf("too few edits were faults: Verify refused %d, and only Check %d", refused, onlyByCheck)
	}
}
