package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"culvert/cdc"
	"culvert/formats/jsonscan"
)

// build reads a value as encoding/json would with UseNumber.
func build(s *jsonscan.Scanner) any {
	switch s.Peek() {
	case jsonscan.Object:
		object := map[string]any{}
		for s.Object(); s.More(); {
			key := string(s.Key())
			object[key] = build(s)
		}
		return object
	case jsonscan.Array:
		array := []any{}
		for s.Array(); s.MoreElements(); {
			array = append(array, build(s))
		}
		return array
	case jsonscan.String:
		return string(s.Text())
	case jsonscan.Number:
		return json.Number(s.Number())
	case jsonscan.Bool:
		return s.Bool()
	}
	s.Skip()
	return nil
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e+3,true,false,null],"b":{"c":"long enough for words\n\u00e9\ud83d\ude00 é 日本"}}`, ` [ 1 , { "a b" : 2 } ] `,
		`[true,false,12345678,123456789012345678,"exactly 16 bytes","8 bytes!","then an \"escape\"",0,0,0,0,0,0,0]`, `[trux,1,2,3]`, `[falsy,1,2]`,
		`1234567.12345678         `, `{"id":`, `{"id":1}xx`, `[1,]`, `{"a":1,}`, `[,1]`, `{"a" 1}`, `[[]1]`, `[{}{}]`, `[1}`, `01`, `-`, `1.`, `1e`, `-0`, `0.1`, `nul`,
		`9223372036854775807`, `9223372036854775808`, `-9223372036854775808`, `18446744073709551617`, ``, "1\x00",
		"\"12345678\xff\"", "\"1234 !#\x1f5678\"", `"\x"`, `"\u12"`, `"\ud800"`, `"\ud800\u0041"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.HasPrefix(data, []byte("\ufeff")) || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > cdc.MaxNesting {
			return
		}
		valid := json.Valid(data) && utf8.Valid(data)
		var s jsonscan.Scanner
		s.Reset(data)
		compact := s.AppendCompact(nil)
		if err := s.End(); (err == nil) != valid {
			t.Fatalf("%q: valid is %v, but the error is %v", data, valid, err)
		}
		checkNumber(t, data, valid)
		s.Reset(data)
		got, err := build(&s), s.End()
		if !valid {
			if err == nil {
				t.Fatalf("%q was read", data)
			}
			return
		}
		var want any
		var wantCompact bytes.Buffer
		d := json.NewDecoder(bytes.NewReader(data))
		d.UseNumber()
		if d.Decode(&want) != nil || json.Compact(&wantCompact, data) != nil || wantCompact.String() != string(compact) {
			t.Fatalf("%q compacts to %q", data, compact)
		}
		if err != nil && strings.Contains(err.Error(), "surrogate") && bytes.Contains(bytes.ToLower(data), []byte(`\ud`)) {
			return // encoding/json puts U+FFFD there
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %v, %v; want %v", data, got, err, want)
		}
	})
}

func checkNumber(t *testing.T, data []byte, valid bool) {
	var s jsonscan.Scanner
	text := strings.TrimSpace(string(data))
	s.Reset(data)
	n, ok := s.Int()
	want, err := strconv.ParseInt(text, 10, 64)
	if ok = ok && s.End() == nil; ok != (valid && err == nil) || ok && n != want {
		t.Fatalf("Int of %q is %d, %v", data, n, ok)
	}
	s.Reset(data)
	if f, ok := s.ShortFloat(); ok && s.End() == nil {
		if want, _ := strconv.ParseFloat(text, 64); !valid || math.Float64bits(f) != math.Float64bits(want) {
			t.Fatalf("ShortFloat of %q is %v", data, f)
		}
	}
}

func TestShortFloatsRoundCorrectly(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 50000 {
		checkNumber(t, strconv.AppendFloat(nil, r.NormFloat64()*math.Pow10(r.IntN(12)), 'f', r.IntN(15), 64), true)
	}
}

func TestErrorsNameTheOffsetAndNoValue(t *testing.T) {
	for input, want := range map[string]string{
		`{"secret":`:                   "invalid JSON at byte 10: it ends too early",
		`{"id":1}secret`:               "invalid JSON at byte 8: more follows the value",
		"[\"secret\xc3\"]":             "invalid JSON at byte 8: a string is not UTF-8",
		strings.Repeat("[", 1_000_000): "invalid JSON at byte 128: values nest more than 128 deep",
	} {
		var s jsonscan.Scanner
		s.Reset([]byte(input))
		s.Skip()
		if err := s.End(); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDelimitFindsTheObjectsEnd(t *testing.T) {
	for _, object := range []string{`{"a":"\\","b":"}"}`, `{"a":"\\\"}","b":"\"\""}`, `{"a":"\""}`, `{"a\\":"\\"}`,
		`{}`, `{ }`, `{"a":1}`, `{"a":"}"}`, `{"}":"}"}`, `{"a":"\"}"}`, `{"a":"\\"}`, `{"a":"\"","b":"}"}`,
		`{"a":{"b":1},"c":2}`, `{"a":"{"}`, `{"a":[{}]}`, `[{"a":1}]`,
	} {
		var s jsonscan.Scanner
		s.Reset([]byte(" " + object + `,"next":{}}`))
		if got := string(s.Delimit()); got != object || string(s.Rest()) != `,"next":{}}` {
			t.Errorf("%s: got %s", object, got)
		}
	}
}

func TestAKeyOutlastsASkip(t *testing.T) {
	var s jsonscan.Scanner
	s.Reset([]byte(`{"a\tb":"Zürich\n\u6771"}`))
	s.Object()
	s.More()
	key := s.Key()
	if s.Skip(); string(key) != "a\tb" || s.Err() != nil {
		t.Errorf("the key is %q, and the error %v", key, s.Err())
	}
}

func TestMixedTextOfEveryLength(t *testing.T) {
	var s jsonscan.Scanner
	for n := range 70 {
		pad := strings.Repeat("x", n)
		s.Reset([]byte(`"` + pad + `東\"\u00e9` + pad + `\ud83d\udce6é"`))
		if got, want := s.Text(), pad+`東"é`+pad+"📦é"; string(got) != want || s.End() != nil {
			t.Errorf("got %q and %v, want %q", got, s.Err(), want)
		}
		for _, bad := range []string{"\xe6\x9d", "\xed\xa0\x80", "\xc0\x80", "\xf4\x90\x80\x80", "\x80"} {
			s.Reset([]byte(`"` + pad + "é" + pad + bad + `"`))
			if s.Skip(); s.Err() == nil {
				t.Errorf("%q passed after %d bytes", bad, 2*n+2)
			}
		}
	}
}
