package extract

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"culvert/cdc"
	"culvert/formats/jsonrow"
	"culvert/pipeline"
	tt "culvert/transforms/transformtest"
)

// run applies a transform to strings in the column s, and returns the columns after it.
func run(t *testing.T, options pipeline.TransformOptions, text string, values ...string) []string {
	t.Helper()
	var rows []string
	for _, value := range values {
		rows = append(rows, string(jsonrow.AppendString(nil, []byte(value))))
	}
	got := tt.Apply(t, tt.New(t, options, text), tt.Batch(t, tt.Schema(t, "s string"), rows...))
	for i := range got {
		for _, row := range rows {
			if rest, ok := strings.CutPrefix(got[i], row+","); ok {
				got[i] = rest
				break
			}
		}
	}
	return got
}

const (
	loginLine    = "2023-08-15 14:23:45 192.168.1.1 - Login failed for user zhangsan"
	loginOptions = `source_field = s, regex = """(\S+ \S+) (?<ip>\S+) - Login (\w+) for user (\w+)( twice)?"""
		groupMap { at = 1, ip = ip, user = 4, again = 5 }, types { at = timestamp }`
)

func TestRegexParseT6(t *testing.T) {
	got := run(t, new(RegexParse), loginOptions, loginLine, "secret", strings.Replace(loginLine, "08-15", "secret", 1))
	tt.Want(t, got, `"2023-08-15T14:23:45","192.168.1.1","zhangsan",null`, "dirty: column s: the regex does not match", "dirty: at: the value is no valid timestamp")
	if strings.Contains(fmt.Sprint(got), "secret") {
		t.Error("a cause holds a value")
	}
	tt.Want(t, run(t, new(RegexParse), `source_field = s, regex = "(?<n>[0-9]*)-(x)(?<user_name>.)", types { n = int }`, "07-xy", "-xz"), `7,"y"`, `null,"z"`)
	tt.Want(t, run(t, new(RegexParse), `source_field = s, regex = "^(?<a>a+)+$"`, strings.Repeat("a", 40)+"!"), "dirty: too many steps")
}

func TestNullsTruncatesAndRenames(t *testing.T) {
	s := tt.Schema(t, "renamed string")
	s.Columns[0].Former = []string{"s"}
	in := tt.Batch(t, s, `"a1"`, `"b"`, `null`, `T null`)
	in.Columns[0].AppendUnchanged()
	in.Rows = append(in.Rows, cdc.RowInfo{Kind: cdc.UpdateAfter})
	transform := tt.New(t, new(RegexExtract), `source_field = s, regex_pattern = "(a)(x)?", output_fields = [a, x], default_values = [none, null]`)
	tt.Want(t, tt.Apply(t, transform, in), `"a1","a",null`, `"b","none",null`, `null,"none",null`, `T null,null,null`, `+U null,null,null`)
	step, _ := transform.Bind(s)
	if out, _ := step.Apply(t.Context(), in, nil); !out.Columns[1].IsUnchanged(4) {
		t.Error("a value that an update left out became a null")
	}
}

func TestReplace(t *testing.T) {
	for options, want := range map[string]string{
		`pattern = ".", replacement = "$1"`:                                             `"a$1b$1c"`,
		`pattern = "(\\w)\\.", replacement = "$1$1", is_regex = true`:                   `"aabbc"`,
		`pattern = "(\\w)\\.", replacement = "", is_regex = true, replace_first = true`: `"b.c"`,
	} {
		tt.Want(t, run(t, new(Replace), "replace_field = s, "+options, "a.b.c"), want)
	}
}

func TestSplit(t *testing.T) {
	tt.Want(t, run(t, new(Split), `split_field = s, separator = " +", output_fields = [a, b, c]`, "1  2 3 4", "1", " 1 ", ""),
		`"1","2","3 4"`, `"1",null,null`, `"","1",""`, `"",null,null`)
	tt.Want(t, run(t, new(Split), `split_field = s, separator = "", output_fields = [a, b]`, "汉字串"), `"汉","字串"`)
}

func TestKeyValueParseT6(t *testing.T) {
	tt.Want(t, run(t, new(KeyValueParse), `source_field = s, field_delimiter = " ", fields = [m, k], types { k = int }`,
		`m="a=b c" k=1 k=2`, `junk  m= k=`, `m="say \"k=3\" C:\d\\"`, `x="m=1 k=2"`, `m='t k=4`, `m='a b'`, `m=""`, `m="open k=1`, `no pairs`, `k=x`),
		`"a=b c",2`, `"",null`, `"say \"k=3\" C:\\d\\",null`, `null,null`, `"'t",4`, `"a b",null`, `"",null`,
		"dirty: not closed", "dirty: no key and value", "dirty: k: the value is no valid int")
	tt.Want(t, run(t, new(KeyValueParse), `source_field = s, field_delimiter = "，", kv_delimiter = "：", fields = ["时间", "渠道"]`,
		"时间：08:00， 渠道 ： \"手机，银行\" ，\r"), `"08:00","手机，银行"`)
}

const orderXML = "\ufeff<?xml version='1.0' encoding='GBK'?>\r\n<!DOCTYPE o [<!-- it's --><!ELEMENT o ANY>]>" +
	`<o id="7" xmlns:p='urn:p' note="a` + "\r\n" + `b&#10;"><!--c--><i k='a'>1</i><i k="b">2</i><p:n>x &amp; <![CDATA[<y>]]>&#x6c49;<b>!</b></p:n><e/></o>` + "\n"

func TestXMLParse(t *testing.T) {
	for path, want := range map[string]string{
		`/o/@id`: `"7"`, `/o/@note`: `"a b\n"`, `//i`: `"1"`, `/o/i[2]`: `"2"`, `//i[@k='b']/text()`: `"2"`, `o/i[last()]/@k`: `"b"`,
		`//p:n`: `"x & <y>汉!"`, `//p:n/text()`: `"x & <y>汉"`, `//*[local-name()='n']/b`: `"!"`, `namespace-uri(//p:n)`: `"urn:p"`,
		`//e`: `""`, `/o/none`: `null`, `/o/@none`: `null`, `sum(//i)`: `"3"`, `count(/o/*) > 3`: `"true"`, `number(//p:n)`: `null`,
		`//b/../preceding-sibling::i[1]`: `"2"`, `concat(//i/@k, '-', /o/comment())`: `"a-c"`, `//e | //i[2]`: `"2"`, `count(/o/@id/node())`: `"0"`,
	} {
		t.Run(path, func(t *testing.T) {
			tt.Want(t, run(t, new(XMLParse), `source_field = s, pathMap { v = `+strconv.Quote(path)+" }", orderXML), want)
		})
	}
	for doc, want := range map[string]string{
		`<!DOCTYPE a [<!ENTITY x SYSTEM "other.txt">]><a>&x;</a>`: "never expanded", `<a>&#0;</a>`: "never expanded", `<a>b & c</a>`: "never expanded",
		``: "one outermost", `<a/><a/>`: "one outermost", `text`: "outside", `<a>`: "cut short", `<a><!--</a>`: "cut short", `<a></b>`: "does not match",
		`<a b=c/>`: "quoted", `<a b="c/><d e=""/>`: "not closed", `<a !>`: "malformed", `<>`: "no name", strings.Repeat("<a>", 200): "levels",
	} {
		tt.Want(t, run(t, new(XMLParse), `source_field = s, pathMap { v = "/a" }`, doc), "dirty: "+want)
	}
	tt.Want(t, run(t, new(XMLParse), `source_field = s, pathMap { v = "//b[count(//b[count(//b) < 0]) > 0]" }`, "<a>"+strings.Repeat("<b/>", 500)+"</a>"), "dirty: too many steps")
}

const orderJSON = `{"id": 9007199254740993, "a b": {"c": null}, "items": [{"n": 1, "k": "x"}, {"n": 2.5, "k": "y", "o": true}, {"n": 3}]}`

func TestJSONPath(t *testing.T) {
	for path, want := range map[string]string{
		`$.id`: `"9007199254740993"`, `id`: `"9007199254740993"`, `$['a b'].c`: `null`, `$["a b"]`: `"{\"c\":null}"`, `$.items[-1].n`: `"3"`,
		`$.items[*].n`: `"[1,2.5,3]"`, `$..n`: `"[1,2.5,3]"`, `$.items[0,2].n`: `"[1,3]"`, `$.items[1:].n`: `"[2.5,3]"`, `$.items[:-2].n`: `"[1]"`,
		`$.items.length()`: `"3"`, `$.items[*].none`: `"[]"`, `$.items[?(@.o)].n`: `"[2.5]"`, `$.items[?(@.k != 'x')].n`: `"[2.5,3]"`,
		`$.items[?(@.n >= 2.5 && @.k == "y" || @.n<2)].n`: `"[1,2.5]"`, `$[?(@.id == 9007199254740992)].id`: `"[]"`,
		`$.none`: "dirty: has nothing at $.none", `$.items[3]`: "dirty: nothing", `$.id.x`: "dirty: nothing",
	} {
		t.Run(path, func(t *testing.T) {
			tt.Want(t, run(t, new(JSONPath), `columns = [{ src_field = s, dest_field = v, path = `+strconv.Quote(path)+` }]`, orderJSON), want)
		})
	}
	column := func(way string) string {
		return `columns = [{ src_field = s, path = ["$.a", "$.b"], dest_field = [a, b], dest_type = ["array<int>", "decimal(4, 2)"], column_error_handle_way = ` + way + ` }]`
	}
	tt.Want(t, run(t, new(JSONPath), column("SKIP"), `{a: [1], 'b': 1.5}`, `{a: [1] b: 2}`), `[1],1.5`, `null,null`)
	docs := []string{`{"a": [1], "b": 1.5}`, `{"b": 2}`, `{"a": [`, `{"a": [1, "x"], "b": 1}`}
	tt.Want(t, run(t, new(JSONPath), column("SKIP"), docs...), `[1],1.5`, `null,2`, `null,null`, "dirty: column a")
	tt.Want(t, run(t, new(JSONPath), column("SKIP_ROW"), docs...), `[1],1.5`, "dirty: column a")
	in := tt.Batch(t, tt.Schema(t, "s string"), `"{}"`)
	step, _ := tt.New(t, new(JSONPath), column("FAIL")).Bind(in.Schema)
	_, err := step.Apply(t.Context(), in, nil)
	tt.WantError(t, err, "column_error_handle_way is FAIL")

	nested := tt.New(t, new(JSONPath), `columns = [{ src_field = r, path = ["$[1].k", "$.a"], dest_field = [k, a] }]`)
	tt.Want(t, tt.Apply(t, nested, tt.Batch(t, tt.Schema(t, `r {a = int, m = "map<string, int>"}`), `[1, {"k": 2}]`, `null`)), `{"a":1,"m":{"k":2}},"2","1"`, `null,null,null`)
}

func TestBadOptions(t *testing.T) {
	for _, c := range []struct {
		options    pipeline.TransformOptions
		text, want string
	}{
		{new(RegexParse), `source_field = s, regex = "(a)", groupMap { a = 2 }`, "no group 2"},
		{new(RegexParse), `source_field = s, regex = "(a)"`, "groupMap: names no column"},
		{new(RegexParse), `source_field = s, regex = "(a)", groupMap { a = 1 }, types { b = int }`, `"b" is not a column`},
		{new(RegexExtract), `source_field = s, regex_pattern = "(a)", output_fields = [a, b]`, "has 1 groups"},
		{new(Replace), `replace_field = s, pattern = a, replacement = "$1", is_regex = true`, "no group 1"},
		{new(Split), `split_field = s, separator = a, output_fields = [a, a]`, "given twice"},
		{new(XMLParse), `source_field = s, pathMap { a = "/a[" }`, "pathMap: a:"},
		{new(JSONPath), `columns = [{ src_field = s, dest_field = a, path = "$.a.sum()" }]`, "not supported"},
		{new(JSONPath), `columns = [{ src_field = s, dest_field = a, path = "$.a." }]`, "not supported"},
		{new(JSONPath), `columns = [{ src_field = s, dest_field = [a, b], path = "$.a" }]`, "as many"},
	} {
		_, err := tt.Build(c.options, c.text)
		tt.WantError(t, err, c.want)
	}
}

func BenchmarkTransforms(b *testing.B) {
	for _, c := range []struct {
		name        string
		options     pipeline.TransformOptions
		text, value string
	}{
		{"RegexParse", new(RegexParse), loginOptions, loginLine},
		{"RegexExtract", new(RegexExtract), `source_field = s, regex_pattern = "user (\\w+)", output_fields = [user]`, loginLine},
		{"Replace", new(Replace), `replace_field = s, pattern = failed, replacement = refused`, loginLine},
		{"Split", new(Split), `split_field = s, separator = " ", output_fields = [day, time, ip, rest]`, loginLine},
		{"KeyValueParse", new(KeyValueParse), `source_field = s, field_delimiter = " ", fields = [src, msg, port]`, `src=10.0.0.1 dst=10.0.0.2 port=443 msg="no route" action=deny`},
		{"XmlParse", new(XMLParse), `source_field = s, pathMap { id = "/o/@id", b = "/o/i[@k='b']", n = "/o/p:n" }`, orderXML},
		{"JsonPath", new(JSONPath), `columns = [{ src_field = s, path = ["$.id", "$.items[1].k"], dest_field = [id, k] }]`, orderJSON},
	} {
		b.Run(c.name, func(b *testing.B) {
			tt.Bench(b, tt.New(b, c.options, c.text), tt.Schema(b, "s string"), string(jsonrow.AppendString(nil, []byte(c.value))))
		})
	}
}
