package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"culvert/internal/testbed"
)

// smallRows makes a job whose time is mostly that of starting and ending.
const smallRows = 1000

// A shape is a job that departs from the usual one in one way. The usual one reads JSON of
// 24 mixed columns from 4 Kafka partitions, uncompressed, and writes Parquet.
type shape struct {
	name    string
	columns []column
	source  feed
	sink    drain
	// slow divides the number of rows.
	slow int
}

// A feed puts rows where a source finds them, and returns the source's block.
type feed func(r *rowSet) (source string, err error)

// A drain returns the block of a sink, and the way to digest what it wrote. It is called for each run.
type drain func(r *rowSet) (sink string, readBack func(out string) (digest, error), err error)

var (
	mixedKinds = []column{
		{"seq", "BIGINT", integers(-1e14, 1e14)},
		{"actor", "STRING", token},
		{"level", "INT", integers(0, 40)},
		{"summary", "STRING", text(several(7, word))},
		{"ratio", "DOUBLE", fixedPoint(1e6)},
		{"region", "STRING", text(oneOf("north", "south", "east", "west"))},
		{"billable", "BOOLEAN", booleans},
		{"referrer", "STRING", url},
	}
	digit, month = integers(1, 10), integers(10, 13)
	date         = []generator{integers(1990, 2030), oneOf("-"), month, oneOf("-1"), digit}
	exactKinds   = []column{
		{"day", "DATE", text(date...)},
		{"seen", "TIMESTAMP", text(append(date, oneOf("T"), month, oneOf(":2"), digit, oneOf(":4"), digit, dot, integers(100, 1000))...)},
		{"amount", "DECIMAL(12, 2)", fixedPoint(1e7)},
		{"reading", "DOUBLE", doubles},
	}
	nestedKinds = []column{
		{"scores", "BIGINT[]", concat(oneOf("["), integers(0, 1e9), oneOf("", ",7", ",8,90,100"), oneOf("]"))},
		{"labels", "MAP(STRING, STRING)", concat(oneOf(`{"app":`), text(word), oneOf(`,"zone":`, `,"tier":`), text(word), oneOf("}"))},
		{"peer", "STRUCT(host STRING, port INT)", concat(oneOf(`{"host":`), ipAddress, oneOf(`,"port":`), integers(1, 65536), oneOf("}"))},
	}
	// untidyKinds have none of the short forms that the scanner reads fastest.
	untidyKinds = []column{
		{"message_from_the_sender", "STRING", text(several(10, oneOf("late", "refund", "Köln", "北京", "заказ", `\"gift\"`, `a\nb`, `\u00fc`)))},
		{"measured_displacement", "DOUBLE", doubles},
		{"hash", "BIGINT", integers(-3e18, 3e18)},
		{"session", "STRING", token},
	}
	// jobTypes spells the types that a job file and DuckDB spell differently.
	jobTypes = map[string]string{
		"BIGINT[]": `"array<bigint>"`, "MAP(STRING, STRING)": `"map<string, string>"`,
		"STRUCT(host STRING, port INT)": "{ host = string, port = int }", "DECIMAL(12, 2)": `"decimal(12, 2)"`,
	}
	usualColumns = repeatKinds(mixedKinds, 24, 10)
)

func prose(words generator) []column {
	return repeatKinds([]column{{"remark", "STRING", text(several(12, words))}}, 12, 10)
}

var shapeTable = []shape{
	{name: "usual"},
	{name: "1 partition", source: topicOf{partitions: 1}.feed},
	{name: "64 partitions", source: topicOf{partitions: 64}.feed},
	{name: "8 columns", columns: repeatKinds(mixedKinds, 8, 10)},
	{name: "500 columns", columns: repeatKinds(mixedKinds, 500, 10)},
	{name: "plain text", columns: prose(word)},
	{name: "escaped text", columns: prose(oneOf("order", `\"parcel\"`, `line\nbreak`, `C:\\temp`, `caf\u00e9`, `\ud83d\udce6`, `\u6771\u4eac`))},
	{name: "non-ASCII text", columns: prose(oneOf("Zürich", "東京都", "доставка", "🚚", "配送センター", "order"))},
	{name: "times and decimals", columns: repeatKinds(exactKinds, 24, 10)},
	{name: "nested types", columns: repeatKinds(nestedKinds, 12, 10)},
	{name: "shuffled keys", source: topicOf{message: shuffledKeys}.feed},
	{name: "untidy", columns: repeatKinds(untidyKinds, 24, 10), source: topicOf{message: shuffledKeys}.feed},
	{name: "untidy debezium", columns: repeatKinds(untidyKinds, 24, 10), source: debezium{}.inserts(1)},
	{name: "inferred columns", source: topicOf{options: "schema-changes.enabled = true"}.feed},
	{name: "gzip batches", source: topicOf{codec: kgo.GzipCompression()}.feed},
	{name: "snappy batches", source: topicOf{codec: kgo.SnappyCompression()}.feed},
	{name: "lz4 batches", source: topicOf{codec: kgo.Lz4Compression()}.feed},
	{name: "zstd batches", source: topicOf{codec: kgo.ZstdCompression()}.feed},
	{name: "canal", source: topicOf{message: canalInserts, options: "format = canal_json"}.feed},
	{name: "maxwell", source: topicOf{message: maxwellInserts, options: "format = maxwell_json"}.feed},
	{name: "debezium", source: debezium{}.inserts(1)},
	{name: "debezium, schema", source: debezium{embedSchema: true}.inserts(1), slow: 2},
	{name: "debezium, 1000 tables", source: debezium{}.inserts(1000), sink: parquetIn("${out}/${table_name}")},
	{name: "debezium, schema, 1000 tables", source: debezium{embedSchema: true}.inserts(1000), sink: parquetIn("${out}/${table_name}"), slow: 2},
	{name: "json file", source: jsonFile},
	{name: "text file", source: duckDBFile("text", "FORMAT csv, HEADER false, DELIMITER '\x01'")},
	{name: "csv file", source: duckDBFile("csv", "FORMAT csv, HEADER false")},
	{name: "parquet file", source: duckDBFile("parquet", "FORMAT parquet")},
	{name: "xml file", source: culvertFile("xml"), slow: 4},
	{name: "excel file", source: culvertFile("excel"), slow: 4},
	{name: "FakeSource", source: fakeRows},
	{name: "S3 source", source: jsonObject},
	{name: "SQS source", source: queued, slow: 20},
	{name: "S3 sink", sink: intoBucket},
	{name: "Kafka sink", sink: intoTopic},
	{name: "Console sink", sink: onConsole},
}

// shapes times culvert alone on many kinds of job, so that one which is out of line shows.
func shapes(in input) (*trial, error) {
	return &trial{stop: func() {}, own: func(s settings) error {
		chosen, err := regexp.Compile(s.shapes)
		if err != nil {
			return err
		}
		fmt.Printf("\n### shapes\n\n%d cores, median of %d.\n\n", runtime.NumCPU(), s.runs)
		fmt.Printf("| Shape | %d rows | Rows | Rows/s | MB/s | CPU per MB | Peak RSS |\n|---|--:|--:|--:|--:|--:|--:|\n", smallRows)
		sets := rowSets{dir: in.dir, made: map[string]*rowSet{}}
		// The first job waits while the broker makes its topic of offsets.
		if _, _, err := (shape{}).filled().measure(settings{runs: 1}, &sets, smallRows); err != nil {
			return err
		}
		for _, sh := range shapeTable {
			if !chosen.MatchString(sh.name) {
				continue
			}
			if err := sh.filled().print(s, &sets, in.records); err != nil {
				return fmt.Errorf("%s: %w", sh.name, err)
			}
		}
		return nil
	}}, nil
}

// filled gives the usual parts to a shape.
func (sh shape) filled() shape {
	if sh.columns == nil {
		sh.columns = usualColumns
	}
	if sh.source == nil {
		sh.source = topicOf{}.feed
	}
	if sh.sink == nil {
		sh.sink = parquetIn("${out}")
	}
	return sh
}

func (sh shape) print(s settings, sets *rowSets, records int) error {
	if s.profile != "" {
		s.profile += "." + strings.NewReplacer(", ", "-", " ", "-").Replace(sh.name)
	}
	_, small, err := sh.measure(s, sets, smallRows)
	if err != nil {
		return err
	}
	rows, large, err := sh.measure(s, sets, records*len(usualColumns)/len(sh.columns)/cmp.Or(sh.slow, 1))
	if err != nil {
		return err
	}
	seconds, mb := large.median(wall), float64(rows.bytes)/1e6
	fmt.Printf("| %s | %.0f ms | %d | %.0f | %.0f | %.1f ms | %.0f MiB |\n", sh.name, small.median(wall)*1e3,
		rows.count, float64(rows.count)/seconds, mb/seconds, large.median(cpu)*1e3/mb, large.median(peakMiB))
	return nil
}

func (sh shape) measure(s settings, sets *rowSets, count int) (rows rowSet, e entry, err error) {
	if rows, err = sets.of(sh.columns, count); err != nil {
		return rows, e, err
	}
	if rows.scratch, err = testbed.TempDir("shape"); err != nil {
		return rows, e, err
	}
	defer rows.cleanUp()
	source, err := sh.source(&rows)
	if err != nil {
		return rows, e, err
	}
	for range s.runs {
		sink, readBack, err := sh.sink(&rows)
		if err != nil {
			return rows, e, err
		}
		job := fmt.Sprintf("env { checkpoint.interval = 10000 }\nsource { %s }\nsink { %s }", source, sink)
		t := trial{want: rows.want, before: rows.refill, readBack: readBack}
		m, err := t.run(printing(culvert(job, s.profile)), filepath.Join(rows.scratch, "run"))
		if err != nil {
			return rows, e, err
		}
		e.runs = append(e.runs, m)
	}
	return rows, e, nil
}

// printing keeps c's standard output in a file beside its output folder.
func printing(c contender) contender {
	command := c.command
	c.command = func(work, out string) (*exec.Cmd, error) {
		cmd, err := command(work, out)
		if err == nil {
			cmd.Stdout, err = os.Create(out + printedSuffix) // the collector closes it
		}
		return cmd, err
	}
	return c
}

const printedSuffix = ".printed"
