package sqs

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"culvert/cdc"
	"culvert/checkpoint"
	"culvert/configs"
	"culvert/configs/configtest"
	"culvert/internal/cdctest"
	"culvert/internal/expect"
	"culvert/internal/memory"
	"culvert/internal/retry"
	"culvert/internal/sqstest"
	"culvert/pipeline"
)

type lane struct {
	pipeline.Writer
	env    *pipeline.SinkEnv
	target *target
	route  []string
	dirty  []int
}

func tryOpen(t testing.TB, url, options string) (*lane, error) {
	return resume(t, url, options, checkpoint.State{}, 0)
}

// resume opens a sink on the state of a checkpoint, and adds what its start saves to that state.
func resume(t testing.TB, url, options string, state checkpoint.State, number uint64) (*lane, error) {
	options = fmt.Sprintf("url = %q, region = us-east-1, access_key_id = a, secret_access_key = b\n%s", url, options)
	s, err := configtest.Decode(t, options, new(Options)).Sink(pipeline.Setup{})
	if err != nil {
		return nil, err
	}
	l := &lane{env: &pipeline.SinkEnv{
		Saved: state, Log: zap.NewNop(), Memory: memory.NewBudget(32 << 20), Retry: &retry.Retrier{Times: retry.Forever, Interval: 5 * time.Millisecond}, Mark: checkpoint.Mark{Number: number}}}
	l.env.Route = func(int) []string { return l.route }
	opened, err := s.Open(t.Context(), l.env)
	if err != nil {
		return nil, err
	}
	l.target = opened.(*target)
	changes, err := opened.Start(t.Context())
	if err != nil {
		return nil, err
	}
	state.Merge(changes)
	l.Writer, err = opened.Writer(0, func(_ *cdc.Batch, row int, _ error) { l.dirty = append(l.dirty, row) })
	t.Cleanup(func() { l.Close() })
	return l, err
}

func open(t testing.TB, q *sqstest.Queue, options string) *lane {
	t.Helper()
	l, err := tryOpen(t, q.URL, options)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func batchOf(values ...string) *cdc.Batch {
	b := cdc.NewBatch(cdc.NewSchema(cdc.TableID{Table: "notes"}, cdc.Column{Name: "text", Type: cdc.Of(cdc.String)}))
	for _, value := range values {
		b.Columns[0].AppendString(value)
	}
	cdctest.EndRows(b)
	return b
}

// deliver writes a row for each value, and takes a checkpoint.
func (l *lane) deliver(ctx context.Context, values ...string) error {
	return l.deliverBatch(ctx, batchOf(values...))
}

func (l *lane) deliverBatch(ctx context.Context, b *cdc.Batch) error {
	if err := l.Write(ctx, b); err != nil {
		return err
	}
	_, err := l.Prepare(ctx, pipeline.Periodic)
	return err
}

// numbered returns n values of one size, in sorted order.
func numbered(n, size int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf("%0*d", size, i))
	}
	return values
}

func wantDelivered(t *testing.T, err error, q *sqstest.Queue, want []string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(q.Bodies())); err != nil || !slices.Equal(got, want) {
		t.Fatalf("error %v; the queue's %d messages are not the %d written", err, len(got), len(want))
	}
}

func always(f sqstest.Fault) func(string) sqstest.Fault {
	return func(string) sqstest.Fault { return f }
}

func TestSendsInTensWithoutACheckpoint(t *testing.T) {
	q := sqstest.Start(t).Create("orders", sqstest.MaxSize)
	values := numbered(95, 4)
	err := open(t, q, "format = text").Write(t.Context(), batchOf(values...))
	expect.Eventually(t, "every message arrives", func() bool { return q.Stats().Messages == len(values) })
	wantDelivered(t, err, q, values)
	if sends := q.Stats().Sends; sends != 10 {
		t.Errorf("%d requests, want 10", sends)
	}
}

func TestFailedEntriesAreResentBeforeTheCheckpointQ1(t *testing.T) {
	q := sqstest.Start(t).Create("orders", sqstest.MaxSize)
	tries, calls := map[string]int{}, 0
	q.Set(sqstest.Behavior{
		Entry: func(body string) (f sqstest.Fault) {
			if tries[body]++; strings.HasSuffix(body, "3") && tries[body] <= 2 {
				return []sqstest.Fault{sqstest.Internal, sqstest.Throttled}[tries[body]-1]
			}
			return f
		},
		Call: func(string) sqstest.Fault {
			calls++
			return []sqstest.Fault{{}, sqstest.Throttled, {}, sqstest.Outage, {}}[calls%5]
		},
	})
	l, values := open(t, q, "format = text, max_concurrent_requests = 3"), numbered(300, 4)
	for few := range slices.Chunk(values[:293], 7) {
		if err := l.Write(t.Context(), batchOf(few...)); err != nil {
			t.Fatal(err)
		}
	}
	wantDelivered(t, l.deliver(t.Context(), values[293:]...), q, values)
}

func TestRequestsSplitByBytesQ2(t *testing.T) {
	q, values := sqstest.Start(t).Create("orders", sqstest.MaxSize), numbered(10, 200<<10)
	wantDelivered(t, open(t, q, "format = text").deliver(t.Context(), values...), q, values)
}

func TestHopelessMessagesAreDeadLettersQ2(t *testing.T) {
	q := sqstest.Start(t).Create("orders", 1024)
	l, largest := open(t, q, "format = text"), strings.Repeat("x", 1024-len("opStringinsert"+"tableString"+batchOf().Schema.Table.Table))
	wantDelivered(t, l.deliver(t.Context(), largest+"x", "", "a\x00", "\uffff", "a,b", "ok\n", largest), q, []string{"ok\n", largest})
	if !slices.Equal(l.dirty, []int{0, 1, 2, 3, 4}) {
		t.Errorf("dirty rows %v", l.dirty)
	}
}

func TestOutageBlocksWithinBoundsQ6(t *testing.T) {
	q := sqstest.Start(t).Create("orders", sqstest.MaxSize)
	l, values := open(t, q, "format = text"), numbered(400, 10<<10)
	q.Set(sqstest.Behavior{Call: always(sqstest.Outage)})
	done := make(chan error, 1)
	go func() { done <- l.deliver(t.Context(), values...) }()
	expect.Eventually(t, "the writer keeps trying", func() bool { return l.env.Retry.Retries() > 60 })
	if outage, _ := l.env.Retry.Outage(); !strings.Contains(outage.Cause.Error(), "queue orders") {
		t.Errorf("the outage does not name the queue: %v", outage.Cause)
	}
	if held := l.env.Memory.Used(); len(done) > 0 || held == 0 || held > 2<<20 {
		t.Fatalf("%d bytes held, %d checkpoints taken", held, len(done))
	}
	q.Set(sqstest.Behavior{})
	wantDelivered(t, <-done, q, values)
	if held := l.env.Memory.Used(); held != 0 || l.dirty != nil {
		t.Errorf("%d bytes still held, dirty rows %v", held, l.dirty)
	}
}

func TestCancelEndsAnOutageWithAnError(t *testing.T) {
	for _, rows := range []int{1, 100} { // blocked in Prepare, and in Write
		q := sqstest.Start(t).Create("orders", sqstest.MaxSize)
		l := open(t, q, "max_concurrent_requests = 2")
		ctx, cancel := context.WithCancel(t.Context())
		q.Set(sqstest.Behavior{Call: func(string) sqstest.Fault { cancel(); return sqstest.Outage }})
		if l.deliver(ctx, numbered(rows, 3)...) == nil {
			t.Error("a checkpoint passed messages that were never sent")
		}
	}
}

func TestRefusalsStopTheJob(t *testing.T) {
	q := sqstest.Start(t).Create("orders", 1024)
	if _, err := tryOpen(t, q.URL+"-missing", ""); !retry.IsPermanent(err) || !strings.Contains(err.Error(), "QueueDoesNotExist") {
		t.Errorf("missing queue: %v", err)
	}
	q.Set(sqstest.Behavior{Call: always(sqstest.Denied)})
	if err := open(t, q, "").deliver(t.Context(), "a"); !retry.IsPermanent(err) || !strings.Contains(err.Error(), "AccessDenied") {
		t.Errorf("denied: %v", err)
	}
	unaware := open(t, q, "")
	q.Set(sqstest.Behavior{})
	if err := unaware.deliver(t.Context(), numbered(1, 2000)...); !retry.IsPermanent(err) || !strings.Contains(err.Error(), "max_message_size") {
		t.Errorf("over a limit that could not be read: %v", err)
	}
}

func TestOptionsAreCheckedOffline(t *testing.T) {
	const local = `region = us-east-1, url = "http://127.0.0.1:1/0/q`
	for text, want := range map[string]string{
		`region = eu-west-1, url = "https://sqs.eu-west-1.amazonaws.com/1/q"`:               "",
		`region = eu-west-1, url = "https://vpce-1-a.sqs.eu-west-1.vpce.amazonaws.com/1/q"`: "",
		`region = us-east-1, url = "https://sqs.eu-west-1.amazonaws.com/1/q"`:               "url is in eu-west-1",
		`region = us-east-1, url = "orders"`:                                                "option url",
		`region = " ", url = "http://127.0.0.1:1/0/q"`:                                      "option region",
		local + `.fifo"`:                                                    "",
		local + `-${table_name}.fifo"`:                                      "",
		local + `-${tenant}"`:                                               "not a table placeholder",
		local + ` 1"`:                                                       "letters, digits",
		local + `.fifo", delay_seconds = 5`:                                 "option delay_seconds",
		local + `", emit_schema_changes = true`:                             "json has no DDL",
		local + `", tables = ["("]`:                                         "option tables",
		local + `", message_attributes { op = x }`:                          "reserved",
		local + `", message_attributes { "a b" = x }`:                       "no attribute name",
		local + `", large_payload_bucket = "a/b"`:                           "option large_payload_bucket",
		`region = us-east-1, url = "https://${table_name}.example.com/1/q"`: "only in the queue's name",
		local + `", access_key_id = a`:                                      "needs secret_access_key",
		local + `", format = text, field_delimiter = "\u0001"`:              "option field_delimiter",
	} {
		block, err := configs.ParseBlock("AmazonSqs", text)
		if err != nil {
			t.Fatal(err)
		}
		var o Options
		if _, err = configs.Decode(block, &o); err == nil {
			_, err = o.Sink(pipeline.Setup{})
		}
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: error %v, want %q", text, err, want)
		}
	}
}

// BenchmarkSend sends Canal messages to a queue that answers after 10 ms, in the same process.
func BenchmarkSend(b *testing.B) {
	q := sqstest.Start(b).Create("orders", sqstest.MaxSize)
	q.Set(sqstest.Behavior{Delay: 10 * time.Millisecond, Discard: true})
	l, batch := open(b, q, "format = canal_json"), batchOf(numbered(10_000, 200)...)
	for b.Loop() {
		if err := l.Write(b.Context(), batch); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(q.Stats().Messages)/b.Elapsed().Seconds(), "messages/s")
}

func TestABurstsSendersEndAtTheCheckpoint(t *testing.T) {
	senders := func() int {
		var stacks strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&stacks, 2); err != nil {
			t.Fatal(err)
		}
		return strings.Count(stacks.String(), "(*writer).serve(")
	}
	q := sqstest.Start(t).Create("orders", sqstest.MaxSize)
	l, values := open(t, q, "format = text"), numbered(600, 4)
	for burst := range slices.Chunk(values, 300) {
		err := l.Write(t.Context(), batchOf(burst...))
		expect.Eventually(t, "a sender starts", func() bool { return senders() > 0 })
		if _, prepareErr := l.Prepare(t.Context(), pipeline.Periodic); err != nil || prepareErr != nil || senders() > 0 {
			t.Fatalf("errors %v and %v; %d senders outlive the checkpoint", err, prepareErr, senders())
		}
	}
	wantDelivered(t, nil, q, values)
}
