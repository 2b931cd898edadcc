package decode_test

import (
	"fmt"
	"strings"
	"testing"

	"culvert/cdc"
	"culvert/formats/decode"
	"culvert/internal/cdctest"
	"culvert/internal/expect"
)

func canalDDL(sql string) string {
	return fmt.Sprintf(`{"database":"d","table":"t","isDdl":true,"type":"CREATE","sql":%q}`, sql)
}

func canalRows(types, rows string) string {
	return `{"database":"d","table":"t","type":"INSERT","mysqlType":{` + types + `},"data":[` + rows + `]}`
}

func TestRecordsPastALimitAreDirtyInBoundedMemory(t *testing.T) {
	const many = 200_000
	deep, keys := strings.Repeat("[", 1<<20), expect.Numbered(many, `"k#":1`, ",")
	large := make([]byte, cdc.MaxRecordBytes+1)
	for _, c := range []struct {
		format string
		value  []byte
		want   string
	}{
		{"json", large, "64 MiB"},
		{"text", large, "64 MiB"},
		{"debezium_json", large, "64 MiB"},
		{"canal_json", large, "64 MiB"},
		{"maxwell_json", large, "64 MiB"},
		{"json", []byte(`{"a":` + deep), "128"},
		{"debezium_json", []byte(insert(`{"a":` + deep)), "128"},
		{"debezium_json", []byte(`{"schema":` + strings.Repeat(`{"items":`, many)), "128"},
		{"canal_json", []byte(canalRows("", `{"a":`+deep+strings.Repeat("]", len(deep))+"}")), "128"},
		{"maxwell_json", []byte(`{"database":"d","table":"t","type":"insert","data":{"a":` + deep), "128"},
		{"json", []byte("{" + keys + "}"), "4096"},
		{"debezium_json", []byte(insert("{" + keys + "}")), "4096"},
		{"debezium_json", []byte(typed(expect.Numbered(many, `{"field":"k#","type":"int8"}`, ","), insert(`{"k1":1}`))), "4096"},
		{"debezium_json", []byte(typed(strings.Repeat("{},", 5*many)+"{}", insert(`{"k1":1}`))), "embedded schema"},
		{"canal_json", []byte(canalRows(expect.Numbered(many, `"k#":"int"`, ","), `{"k1":"1"}`)), "4096"},
	} {
		t.Run(c.format+" "+c.want, func(t *testing.T) {
			s := newSource(t, c.format, inferred).split()
			expect.AllocatesUnder(t, 16<<20+2*uint64(len(c.value)), func() { s.decoder.Decode(&cdc.Record{Value: c.value}, &s.out) })
			if got := describe(t, s.out.Take()); len(got) != 1 || !strings.HasPrefix(got[0], "dirty") || !strings.Contains(got[0], c.want) {
				t.Errorf("got %.200q", got)
			}
		})
	}
}

func TestDDLPastALimitIsPassedOver(t *testing.T) {
	for _, sql := range []string{
		"create table t (" + expect.Numbered(20_000, "c# int", ",") + ")",
		"create table t (a int" + strings.Repeat(",", 8<<20) + ")",
	} {
		s, message := newSource(t, "canal_json", decode.Options{}).split(), canalDDL(sql)
		expect.AllocatesUnder(t, 256<<20, func() { s.expect(message, "filtered") })
		if tables := s.catalog.All(); len(tables) > 0 {
			t.Errorf("it made a table of %d columns", len(tables[0].Columns))
		}
	}
}

func TestParquetFooterThatClaimsTooMuch(t *testing.T) {
	const twoBillionColumns = "PAR1\x15\x02\x19\xfc\xff\xff\xff\xff\x07\x00\x0a\x00\x00\x00PAR1"
	f := newFiles(t, "parquet", "", nil)
	expect.AllocatesUnder(t, 16<<20, func() { f.check(t, twoBillionColumns, "error: ...footer cannot be read") })
}

func TestParquetPageThatClaimsTooMuch(t *testing.T) {
	f := newFiles(t, "parquet", "", nil)
	// The first page's header starts with its type and its two sizes, each a tag and a varint.
	const twoGigabytes = "\x15\xfe\xff\xff\xff\x0f"
	for _, sizes := range []string{twoGigabytes + "\x15\x02", "\x15\x02" + twoGigabytes} {
		file := parquetOf(t, cdctest.Strings(strings.Repeat("x", 40))).Data
		copy(file[len("PAR1"):], "\x15\x00"+sizes+"\x00")
		expect.AllocatesUnder(t, 16<<20, func() { f.check(t, string(file), "error: ...over the limit of 512 MiB") })
	}
}

func TestParquetFooterThatNestsWithoutEnd(t *testing.T) {
	const size = 16 << 20
	file := "PAR1" + strings.Repeat("\x1c", size) + "\x00\x00\x00\x01PAR1"
	newFiles(t, "parquet", "", nil).check(t, file, "error: ...footer cannot be read")
}

func BenchmarkGrowth(b *testing.B) {
	repeat, numbered := strings.Repeat, expect.Numbered
	// Each shape is a file's lines. Its size is n, and a table may be 4,096 columns wide.
	for _, c := range []struct {
		name, format, options string
		n                     int
		shape                 func(n int) string
	}{
		{"escapes", "json", "", 50_000, func(n int) string { return `{"a":"` + repeat(`\u00e9\n`, n) + `"}` }},
		{"digits", "json", "", 100_000, func(n int) string { return `{"a":0.` + repeat("1", n) + `}` }},
		{"nesting", "json", "", 12, func(n int) string { return repeat(`{"a":`+repeat(`{"a":`, n)+"1"+repeat("}", n)+"}\n", 1000) }},
		{"keys", "json", "", 400, func(n int) string { return "{" + numbered(n, `"k#":1`, ",") + "}" }},
		{"repeated key", "json", "", 10_000, func(n int) string { return "{" + numbered(n, `"k":#`, ",") + "}" }},
		{"map", "json", `schema { fields { m = "map<string, int>" } }`, 10_000, func(n int) string { return `{"m":{` + numbered(n, `"k#":1`, ",") + "}}" }},
		{"keys left out", "json", "schema { fields { a = int } }", 10_000, func(n int) string { return "{" + numbered(n, `"k#":1`, ",") + "}" }},
		{"added columns", "debezium_json", "", 400, func(n int) string {
			fields := numbered(n, `{"field":"k#","type":"int8"}`, ",")
			return typed(fields, insert(`{"k1":1}`)) + "\n" + typed(fields+","+idField, insert(`{"k1":1}`))
		}},
		{"tables", "debezium_json", "", 1000, func(n int) string { return numbered(n, strings.Replace(insert(`{"a":1}`), "items", "t#", 1), "\n") }},
		{"rows", "canal_json", "", 10_000, func(n int) string { return canalRows(`"a":"int"`, numbered(n, `{"a":"#"}`, ",")) }},
		{"columns", "canal_json", "", 400, func(n int) string { return canalRows(numbered(n, `"k#":"int"`, ","), `{"k1":"1"}`) }},
		{"DDL", "canal_json", "", 400, func(n int) string {
			return canalDDL("create table t ("+numbered(n, "c# int", ",")+")") + "\n" + canalDDL("alter table t "+numbered(n, "modify c# bigint", ","))
		}},
		{"DDL nesting", "canal_json", "", 10_000, func(n int) string {
			return canalDDL("create table t (a int default " + repeat("(", n) + repeat(")", n+1))
		}},
		{"header", "csv", "csv_use_header_line = true", 400, func(n int) string { return numbered(n, "c#", ",") + "\n" + numbered(n, "#", ",") }},
		{"quoted lines", "csv", "schema { fields { a = string } }", 20_000, func(n int) string { return `"` + repeat("\"\",\n", n) + `"` }},
		{"quoted fields", "csv", "schema { fields { a = string } }", 5000, func(n int) string { return numbered(n, "\"\n\"", ",") }},
		{"entities", "xml", "schema { fields { a = string } }", 10_000, func(n int) string { return "<RECORD><a>" + repeat("&amp;<![CDATA[]]>", n) + "</a></RECORD>" }},
		{"columns", "xml", "schema { fields { @ } }", 400, func(n int) string {
			return "<r>" + repeat("<RECORD>"+numbered(n, "<c#>1</c#>", "")+"</RECORD>", 10) + "</r>"
		}},
	} {
		expect.Growth(b, c.format+"/"+c.name, c.n, func(b *testing.B, n int) func() {
			options := strings.Replace(c.options, "@", numbered(n, "c# = int", ","), 1)
			if options == "" {
				options = "schema-changes.enabled = true"
			}
			f, data := newFiles(b, c.format, options, nil), []byte(c.shape(n))
			return func() {
				f.tracker = cdc.NewTracker(&cdc.Catalog{}, nil)
				chunk, err := f.read(data, 0)
				if expect.NoError(b, err); len(chunk.Rejected) > 0 {
					b.Fatal(chunk.Rejected[0].Cause)
				}
			}
		})
	}
}
