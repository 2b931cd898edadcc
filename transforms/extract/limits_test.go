package extract

import (
	"strings"
	"testing"

	"culvert/cdc"
	"culvert/internal/expect"
	"culvert/pipeline"
	tt "culvert/transforms/transformtest"
)

const (
	pairsBlock  = `source_field = s, field_delimiter = " ", fields = [k]`
	xpathBlock  = `source_field = s, pathMap { v = "//*[@k]" }`
	searchBlock = `columns = [{ src_field = s, dest_field = v, path = "$..[?(@.n > 1)].k" }]`
)

// applier returns a function that passes one value through a transform, and returns why it was rejected.
func applier(t testing.TB, options pipeline.TransformOptions, block, value string) func() error {
	in := cdc.NewBatch(tt.Schema(t, "s string"))
	in.Columns[0].AppendString(value)
	in.Rows = append(in.Rows, cdc.RowInfo{})
	step := expect.Value(tt.New(t, options, block).Bind(in.Schema))
	return func() (rejected error) {
		_, err := step.Apply(t.Context(), in, func(_ *cdc.Batch, _ int, cause error) { rejected = cause })
		expect.NoError(t, err)
		return rejected
	}
}

func TestDocumentsPastALimitAreDirtyInBoundedMemory(t *testing.T) {
	for _, c := range []struct {
		options            pipeline.TransformOptions
		block, value, want string
	}{
		{new(XMLParse), xpathBlock, strings.Repeat("<a>", 1<<20), "128 nesting levels"},
		{new(XMLParse), xpathBlock, `<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>`, "never expanded"},
		{new(JSONPath), searchBlock, strings.Repeat("[", 1<<20), "128"},
		{new(RegexParse), `source_field = s, regex = "^(?<a>a+)+$"`, strings.Repeat("a", 1000) + "!", "too many steps"},
	} {
		apply := applier(t, c.options, c.block, c.value)
		expect.AllocatesUnder(t, 8<<20, func() { tt.WantError(t, apply(), c.want) })
	}
}

func BenchmarkGrowth(b *testing.B) {
	pairs := func() pipeline.TransformOptions { return new(KeyValueParse) }
	xpath := func() pipeline.TransformOptions { return new(XMLParse) }
	search := func() pipeline.TransformOptions { return new(JSONPath) }
	regex := func() pipeline.TransformOptions { return new(Replace) }
	// The value is the middle part, repeated, between the other two.
	for _, c := range []struct {
		name                       string
		options                    func() pipeline.TransformOptions
		block, start, middle, last string
	}{
		{"pairs", pairs, pairsBlock, "", `k="a b" `, ""},
		{"apostrophes", pairs, pairsBlock, "", `k='a\' `, ""},
		{"no pairs", pairs, pairsBlock, "", "word ", "k=1"},
		{"elements", xpath, xpathBlock, "<a>", "<b>x</b>", "</a>"},
		{"attributes", xpath, xpathBlock, "<a", ` b="&amp;"`, "/>"},
		{"sections", xpath, xpathBlock, "<a>", "x<![CDATA[y]]>", "</a>"},
		{"JSON search", search, searchBlock, "[", `{"n":2,"k":[[1]]},`, "1]"},
		{"regex", regex, `replace_field = s, is_regex = true, pattern = "(\\w+)@(?=x)|(?:a|b)c", replacement = "$1"`, "", "ab ", ""},
	} {
		expect.Growth(b, c.name, 10_000, func(b *testing.B, n int) func() {
			apply := applier(b, c.options(), c.block, c.start+strings.Repeat(c.middle, n)+c.last)
			return func() { expect.NoError(b, apply()) }
		})
	}
}
