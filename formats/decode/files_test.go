package decode_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"culvert/cdc"
	"culvert/configs"
	"culvert/configs/configtest"
	"culvert/formats"
	"culvert/formats/csv"
	"culvert/formats/decode"
	"culvert/formats/encode"
	"culvert/formats/excel"
	"culvert/formats/jsonrow"
	"culvert/formats/parquet"
	"culvert/formats/text"
	"culvert/formats/xml"
	"culvert/internal/cdctest"
	"culvert/internal/expect"
)

// files reads as one lane of a file source does.
type files struct {
	format  *decode.Format
	tracker *cdc.Tracker
}

func newFiles(t testing.TB, name, options string, s *cdc.Schema) *files {
	o := configtest.Decode(t, options, &decode.FileOptions{})
	if s != nil {
		o.Schema = &configs.Schema{Columns: s.Columns}
	}
	format, err := o.FileFormat(name, cdc.TableID{Table: "t"}, 0)
	expect.NoError(t, err)
	return &files{format, cdc.NewTracker(&cdc.Catalog{}, nil)}
}

func (f *files) read(data []byte, skip int64) (*cdc.Chunk, error) {
	var out cdc.Collector
	if f.format.Open == nil {
		err := f.readLines(data, &out)
		return out.Take(), err
	}
	r, err := f.format.Open(formats.File{Content: bytes.NewReader(data), Size: int64(len(data))}, skip, f.tracker)
	if err != nil {
		return out.Take(), err
	}
	for err == nil {
		_, err = r.Read(&out)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return out.Take(), errors.Join(err, r.Close())
}

func (f *files) readLines(data []byte, out *cdc.Collector) error {
	d := f.format.NewDecoder(f.tracker)
	header, _ := d.(formats.HeaderDecoder)
	for line := int64(1); len(data) > 0; {
		end := bytes.IndexByte(data, '\n') + 1
		if framer, ok := d.(formats.Framer); ok {
			end = framer.RecordEnd(data)
		}
		if end <= 0 {
			end = len(data)
		}
		value := bytes.TrimSuffix(bytes.TrimSuffix(data[:end], []byte("\n")), []byte("\r"))
		if line > 1 || header == nil || !header.WantsHeader() {
			d.Decode(&cdc.Record{Offset: line, Value: value}, out)
		} else if err := header.SetHeader(value); err != nil {
			return err
		}
		line, data = line+int64(bytes.Count(data[:end], []byte("\n"))), data[end:]
	}
	return nil
}

// outcome prints rows as JSON, then the dead letters and any error.
func (f *files) outcome(data string) string {
	chunk, err := f.read([]byte(data), 0)
	var lines []string
	for _, e := range chunk.Events {
		if e.Alter != nil {
			lines = append(lines, fmt.Sprint(e.Alter.Changes))
			continue
		}
		for row := range e.Batch.Len() {
			line, _, _ := jsonrow.NewEncoder(e.Batch.Schema).Append(nil, e.Batch, row)
			lines = append(lines, string(line))
		}
	}
	for _, r := range chunk.Rejected {
		lines = append(lines, fmt.Sprintf("%d %s: %v", r.Record.Offset, r.Record.Value, r.Cause))
	}
	if err != nil {
		lines = append(lines, "error: "+err.Error())
	}
	return strings.Join(lines, "\n")
}

// check wants exactly this outcome, or where want has "...", its parts at the start and anywhere after.
func (f *files) check(t *testing.T, data, want string) {
	t.Helper()
	got := f.outcome(data)
	if start, later, partial := strings.Cut(want, "..."); got != want && (!partial || !strings.HasPrefix(got, start) || !strings.Contains(got, later)) {
		t.Errorf("%.200q\n got %s\nwant %s", data, got, want)
	}
}

func (f *files) checkRows(t *testing.T, data []byte, skip int, want [][]any) {
	t.Helper()
	chunk, err := f.read(data, int64(skip))
	expect.NoError(t, err)
	for _, r := range chunk.Rejected {
		t.Fatalf("%q: %v", r.Record.Value, r.Cause)
	}
	var got [][]any
	for _, e := range chunk.Events {
		got = append(got, cdctest.Rows(e.Batch)...)
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("row %d is\n%q, want\n%q", i, got[i], want[i])
		}
	}
}

func declared(t testing.TB, columns ...string) *cdc.Schema {
	return block(t, columns...).Resolve(cdc.TableID{Table: "t"})
}

func TestT5CSVAsPeopleSaveIt(t *testing.T) {
	const row, header = `{"id":1,"name":"a","day":"2024-03-01"}`, "csv_use_header_line = true\n"
	for _, c := range [][3]string{
		{"", "1,a,2024-03-01\r\n\r\n,,\r\n", row},
		{"", ` 1 , "a" ,"2024/3/1",`, row},
		{"", "1,\"x\r\n\"\"y\"\",\",\n2,5\" disk,\n3,\"\",\n4,,", `{"id":1,"name":"x\r\n\"y\",","day":null}` + "\n" +
			`{"id":2,"name":"5\" disk","day":null}` + "\n" + `{"id":3,"name":"","day":null}` + "\n" + `{"id":4,"name":null,"day":null}`},
		{header, " DAY ,Id,name,\n2024-03-01,1,a,", row},
		{header, "id,note,name,day\n1,x,a,2024-03-01", row},
		{header, "id, name, day\n1, a, 2024-03-01", row},
		{header, "sep=,\nid,name,day", "error: ...only names the separator"},
		{header, "id;name;day\n1;a;2024-03-01", "error: ...set field_delimiter"},
		{header, "Report,,\nid,name,day", "error: ...skip_header_row_number"},
		{header, "id,title,day", "error: the file lacks name..."},
		{header, "id,name,ID,Id,name", "error: ...name twice"},
		{header, "id,name,day\r1,a,2024-03-01\r", "error: ...row_delimiter"},
		{header, "id,name,day\n1,\"a\nb\",x\n1,a,b,2024-03-01", "2 1,\"a\nb\",x: column day...4 1,a,b,2024-03-01: the line has 4 fields"},
		{"", "id,name,day", "1 ...csv_use_header_line"},
		{"", "1;a;2024-03-01", "1 ...field_delimiter"},
		{"", "1,a", "1 ...2 of 3 fields"},
		{"", "1,\"a,", "1 ...not closed"},
		{"", "1,\xb1\xb1,", "1 ...set encoding"},
		{"", "1,a,01/03/2024", "1 ...date_format"},
		{`date_format = "dd/MM/yyyy"`, "1,a,1/03/2024\n2,a,31/02/2024", row + "\n2 ...date_format"},
		{"", "1.000,a,", "1 ...decimal_separator"},
		{"", `"1,234",a,`, "1 ...decimal_separator"},
		{`decimal_separator = ",", field_delimiter = ";"`, "1.234.000,0;;\n1.23;;", `{"id":1234000,"name":null,"day":null}` + "\n2 ...decimal_separator"},
		{`quote_char = "'", escape_char = "\\", null_format = "\\N"`, `\N,'it\'s, ''so''',\N`, `{"id":null,"name":"it's, 'so'","day":null}`},
	} {
		newFiles(t, "csv", c[0], declared(t, "id int", "name string", "day date")).check(t, c[1], c[2])
	}
}

func TestAPointAmongSemicolonsMayGroupThousands(t *testing.T) {
	for _, c := range [][3]string{
		{`field_delimiter = ";"`, "1.234", "1 ...decimal_separator"},
		{`field_delimiter = ";"`, "-12.000", "1 ...decimal_separator"},
		{`field_delimiter = ";"`, "1,5", "1 ...decimal_separator"},
		{`field_delimiter = ";"`, "0.125\n1.25\n1234.567\n1.5e1", `{"n":0.125}` + "\n" + `{"n":1.25}` + "\n" + `{"n":1234.567}` + "\n" + `{"n":15.0}`},
		{`field_delimiter = ";", decimal_separator = ","`, "1.234", `{"n":1234.0}`},
		{`field_delimiter = ";", decimal_separator = "."`, "1.234", `{"n":1.234}`},
		{"", "1.234", `{"n":1.234}`},
	} {
		newFiles(t, "csv", c[0], declared(t, "n double")).check(t, c[1], c[2])
	}
}

func TestCSVHeadersGiveTheSchema(t *testing.T) {
	f := newFiles(t, "csv", "csv_use_header_line = true", nil)
	f.check(t, "a,b\n1,2", `{"a":"1","b":"2"}`)
	f.check(t, "B,a\n1,2", `{"a":"2","b":"1"}`)
	f.check(t, "a,b,c\n1,2,3", `[ADD...{"a":"1","b":"2","c":"3"}`)
}

func TestTimePatterns(t *testing.T) {
	f := newFiles(t, "text", `field_delimiter = "|", date_format = "d MMM yy", time_format = "h:mm a", datetime_format = "yyyyMMddHHmmss"`,
		declared(t, "d date", "t time", "s timestamp"))
	f.check(t, "1 mar 24|12:05 AM|19691231235958.25", `{"d":"2024-03-01","t":"00:05:00","s":"1969-12-31T23:59:58.25"}`)
	f.check(t, "|1:05 pm|", `{"d":null,"t":"13:05:00","s":null}`)
	f.check(t, "||2024131235958", "1 ...datetime_format")
}

func TestTextKindsReadBack(t *testing.T) {
	style := text.Style{Delimiter: ",", Null: `\N`}
	escaped := text.Style{Delimiter: ",", Null: `\N`, Escape: '\\', Reserved: []string{"\n", "\r"}}
	cdctest.Each(t, 60, cdctest.AnyBatch(0), func(t *testing.T, b *cdc.Batch) {
		for _, c := range []struct {
			format, options string
			encoder         formats.Encoder
		}{
			{"csv", "", csv.NewEncoder(style, csv.QuoteMinimal)},
			{"csv", "", csv.NewEncoder(style, csv.QuoteAll)},
			{"text", `field_delimiter = ",", escape_char = "\\"`, text.NewEncoder(escaped)},
		} {
			var data []byte
			var want [][]any
			for row, values := range cdctest.Rows(b) {
				if longer, _, err := c.encoder.Append(data, b, row); err == nil {
					data, want = append(longer, '\n'), append(want, values)
				}
			}
			newFiles(t, c.format, `null_format = "\\N"`+"\n"+c.options, b.Schema).checkRows(t, data, 0, want)
		}
	})
}

func parquetOf(t testing.TB, batches ...*cdc.Batch) cdctest.File {
	format, err := (&parquet.Options{}).Format("snappy")
	expect.NoError(t, err)
	return cdctest.WriteFile(t, format, batches...)
}

func TestParquetReadsBack(t *testing.T) {
	check := func(t *testing.T, b *cdc.Batch) {
		file := parquetOf(t, b, b)
		rows := cdctest.Rows(file.Kept)
		for _, skip := range []int{0, len(rows) / 3, len(rows) / 2, len(rows) * 2 / 3, len(rows)} {
			newFiles(t, "parquet", "", nil).checkRows(t, file.Data, skip, rows[skip:])
		}
	}
	cdctest.Each(t, 100, cdctest.AnyBatch(3), check)
	check(t, cdctest.Long(20_000))
}

func TestParquetSchemas(t *testing.T) {
	write := func(line string, columns ...string) string {
		chunk, err := newFiles(t, "json", "", declared(t, columns...)).read([]byte(line), 0)
		expect.NoError(t, err)
		return string(parquetOf(t, chunk.Events[0].Batch).Data)
	}
	first, second := write(`{"a":300}`, "a int"), write(`{"a":1,"b":[2]}`, "a int", "b array<int>")
	f := newFiles(t, "parquet", "", nil)
	f.check(t, first, `{"a":300}`)
	f.check(t, second, `[ADD...{"a":1,"b":[2]}`)
	f = newFiles(t, "parquet", "", declared(t, "b array<bigint>", "A tinyint"))
	f.check(t, second, `{"b":[2],"A":1}`)
	f.check(t, first, `1 {"b":null,"A":300}: column A...out of range`)
}

func xmlOf(t testing.TB, attributes bool, b *cdc.Batch) cdctest.File {
	format, err := (&xml.Options{RootTag: "RECORDS", RowTag: "RECORD", Attributes: attributes}).Format(&encode.Options{NullFormat: `\N`}, nil)
	expect.NoError(t, err)
	return cdctest.WriteFile(t, format, b)
}

func excelOf(t testing.TB, b *cdc.Batch) cdctest.File {
	format, err := (&excel.Options{SheetName: "Sheet0", SheetMaxRows: 1 << 20}).Format(&encode.Options{})
	expect.NoError(t, err)
	return cdctest.WriteFile(t, format, b)
}

func TestXMLAndExcelReadBack(t *testing.T) {
	cdctest.Each(t, 100, cdctest.AnyBatch(2), func(t *testing.T, b *cdc.Batch) {
		for _, attributes := range []bool{false, true} {
			file := xmlOf(t, attributes, b)
			rows := cdctest.Rows(file.Kept)
			newFiles(t, "xml", `null_format = "\\N"`, b.Schema).checkRows(t, file.Data, len(rows)/4, rows[len(rows)/4:])
		}
		file := excelOf(t, b)
		rows := slices.DeleteFunc(cdctest.Rows(file.Kept), func(row []any) bool {
			return !slices.ContainsFunc(row, func(value any) bool { return value != nil && value != "" })
		})
		newFiles(t, "excel", "", b.Schema).checkRows(t, file.Data, 0, rows)
	})
}

func TestXMLShapesAndRefusals(t *testing.T) {
	for _, c := range [][2]string{
		{"\ufeff<a xmlns:x='u'><b><x:row id='1'><x:Name><![CDATA[<]]>&amp;</x:Name><more/></x:row></b></a>", `{"id":1,"name":"<&"}`},
		{"<?xml version='1.0' encoding='GBK'?><a><row name='\xb1\xb1'/></a>", `{"id":null,"name":"北"}`},
		{"<a>\n<row><id>x</id></row></a>", "1 <row><id>x</id></row>: column id..."},
		{"<a><row><id>1</id><id>2</id></row></a>", "1 ...several"},
		{"<a><item/></a>", "error: ...xml_row_tag"},
		{"<a><row id='1'/>", `{"id":1,"name":null}` + "\nerror: line 1, column 17: the XML is cut short"},
		{`<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><a><row><name>&e;</name></row></a>`, "error: ...entities"},
		{strings.Repeat("<a>", 200), "error: ...128 nesting levels"},
	} {
		newFiles(t, "xml", "xml_row_tag = row", declared(t, "id int", "name string")).check(t, c[0], c[1])
	}
}

func TestExcelRefusals(t *testing.T) {
	book := string(excelOf(t, cdctest.Strings("x")).Data)
	newFiles(t, "excel", "", nil).check(t, book, `{"c0":"x"}`)
	newFiles(t, "excel", "", declared(t, "x string")).check(t, book, `{"x":"c0"}...skip_header_row_number = 2`)
	newFiles(t, "excel", "sheet_name = other", nil).check(t, book, `error: ...["Sheet0"]`)
	newFiles(t, "excel", "", nil).check(t, "\xd0\xcf\x11\xe0\xa1\xb1", "error: ....xls workbook")
}

func TestDamagedFilesEndInAnError(t *testing.T) {
	b := cdctest.Nested()[0]
	b.Truncate(30)
	r := rand.New(rand.NewPCG(1, 2))
	for name, data := range map[string][]byte{"parquet": parquetOf(t, b).Data, "excel": excelOf(t, b).Data, "xml": xmlOf(t, false, b).Data} {
		f, failures := newFiles(t, name, "", b.Schema), 0
		if _, err := f.read(data[:len(data)/2], 0); err == nil {
			t.Errorf("half of a file of %s was read", name)
		}
		for range 200 {
			damaged := bytes.Clone(data)
			damaged[r.IntN(len(data))] ^= 1 << r.IntN(8)
			if _, err := f.read(damaged, 0); err != nil {
				failures++
			}
		}
		if failures == 0 {
			t.Errorf("no damage to %s was noticed", name)
		}
	}
}

func BenchmarkCSV(b *testing.B) {
	d := newFiles(b, "csv", "", declared(b, "id bigint", "name string", "price decimal(10,2)", "at timestamp", "f double")).format.
		NewDecoder(cdc.NewTracker(&cdc.Catalog{}, nil))
	line := []byte("1234567,\"Lovelace, Ada\",1234.50,2024-03-01 12:30:00,0.25\n")
	r := &cdc.Record{Offset: 100}
	var out cdc.Collector
	b.SetBytes(int64(len(line)))
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		r.Value = line[:d.(formats.Framer).RecordEnd(line)-1]
		if d.Decode(r, &out); i%8192 == 0 {
			out.Take().Release()
		}
	}
}

func BenchmarkParquetFile(b *testing.B) {
	file := parquetOf(b, cdctest.Orders()...)
	f := newFiles(b, "parquet", "", nil)
	var out cdc.Collector
	for b.Loop() {
		r, err := f.format.Open(formats.File{Content: bytes.NewReader(file.Data), Size: int64(len(file.Data))}, 0, f.tracker)
		for err == nil {
			_, err = r.Read(&out)
			out.Take().Release()
		}
	}
	b.ReportMetric(float64(b.N*file.Kept.Len())/b.Elapsed().Seconds(), "rows/s")
}
