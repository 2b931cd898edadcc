package mysql

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"culvert/internal/retry"
)

var errChecksum = errors.New("a binlog event fails its checksum")

// A fetcher is a dump's goroutine.
type fetcher struct {
	*dump
	session *session
	block   *block
	at      place
	// trailer is the size of the checksum that ends each event.
	trailer  int
	inflater *zstd.Decoder
}

func (f *fetcher) open(ctx context.Context, server *endpoint, from position, replicaID uint32) (err error) {
	if f.session, err = server.connect(ctx); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			f.session.close()
		}
	}()
	if from, err = from.resume(f.session); err != nil {
		return explainDenial(err)
	}
	if err := f.request(from, replicaID); err != nil {
		return err
	}
	f.session.silence = max(server.options.Timeout, 5*heartbeat)
	f.block = &block{resumed: &from}
	return f.read(ctx)
}

func (f *fetcher) request(from position, replicaID uint32) error {
	s, le := f.session, binary.LittleEndian
	// With NONE, the event that opens the dump has no checksum. Each file then says whether its events have.
	err := s.exec(fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, "+
		"@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d", heartbeat.Nanoseconds()))
	if err != nil {
		return err
	}
	start := from.place
	switch {
	case from.ByGTID && s.mariadb:
		if err := s.exec("SET @slave_connect_state = " + quoteText(from.GTIDs)); err != nil {
			return err
		}
		start = place{Offset: firstOffset}
	case from.ByGTID:
		set, err := parseGTIDs(false, from.GTIDs)
		if err != nil {
			return err
		}
		const throughGTID = 4
		body := le.AppendUint32(le.AppendUint32(le.AppendUint16(nil, throughGTID), replicaID), 0)
		encoded := set.Encode()
		body = le.AppendUint32(le.AppendUint64(body, firstOffset), uint32(len(encoded)))
		return s.send(wire.COM_BINLOG_DUMP_GTID, append(body, encoded...))
	case start.Offset > math.MaxUint32: // the command has 32 bits for it; the reader skips what it has seen
		start.Offset = firstOffset
	}
	body := le.AppendUint32(le.AppendUint16(le.AppendUint32(nil, uint32(start.Offset)), 0), replicaID)
	return s.send(wire.COM_BINLOG_DUMP, append(body, start.File...))
}

func (f *fetcher) run(ctx context.Context) error {
	for {
		if f.session.in.Buffered() == 0 || len(f.block.data) >= blockBytes {
			if err := f.flush(ctx); err != nil {
				return err
			}
		}
		if err := f.read(ctx); err != nil {
			return err
		}
	}
}

func (f *fetcher) flush(ctx context.Context) error {
	select {
	case f.blocks <- f.block:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case f.block = <-f.spares:
		*f.block = block{events: f.block.events[:0], data: f.block.data[:0]}
	default:
		f.block = new(block)
	}
	return nil
}

// read adds the next event to the block.
func (f *fetcher) read(ctx context.Context) error {
	s := f.session
	if err := s.nextPacket(); err != nil {
		return err
	}
	head, err := s.in.Peek(min(s.left, 1+headerSize))
	if err != nil {
		return err
	}
	if len(head) < 1+headerSize || head[0] != wire.OK_HEADER {
		return f.refusal()
	}
	e := f.place(head[1:])
	if e.kind == replication.TRANSACTION_PAYLOAD_EVENT {
		return f.inflate(ctx, e)
	}
	raw, err := s.rest()
	if err != nil {
		return err
	}
	raw = raw[1:]
	trailer := f.trailer
	if e.kind == replication.FORMAT_DESCRIPTION_EVENT {
		// Its own checksum is not checked: the server changes its flags without summing again.
		trailer, f.trailer = 0, 0
		if raw[len(raw)-5] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32) {
			f.trailer = crc32.Size
		}
	}
	end := len(raw) - trailer
	if trailer > 0 && crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:]) {
		return errChecksum
	}
	body := raw[headerSize:end]
	if e.kind == replication.ROTATE_EVENT {
		f.at = place{string(body[8:]), binary.LittleEndian.Uint64(body)}
		e.file, e.start, e.end = f.at.File, f.at.Offset, f.at.Offset
	}
	copy(f.add(e, len(body)), body)
	return nil
}

func (f *fetcher) refusal() error {
	data, err := f.session.rest()
	if err != nil {
		return err
	}
	if len(data) == 0 || data[0] != wire.ERR_HEADER {
		return errors.New("the server ended the binlog stream")
	}
	const mariadbSameID = 4052
	switch err = f.session.conn.HandleErrorPacket(data); {
	case hasCode(err, mariadbSameID), bytes.Contains(data, []byte("same server_uuid/server_id")):
		return retry.Permanent(errors.New("another replica or job has the same server-id: give this job its own, or leave the option out"))
	case hasCode(err, wire.ER_MASTER_FATAL_ERROR_READING_BINLOG):
		return retry.Permanent(fmt.Errorf("the server cannot give the changes that come next (%w): "+
			"if it has purged them, keep binlogs for longer, and %s", err, afresh))
	}
	return explainDenial(err)
}

// place reads a header and moves past its event. The header has only the low 32 bits of the event's end,
// and the server leaves out events, so the offset is the next one that has those bits.
func (f *fetcher) place(header []byte) event {
	le := binary.LittleEndian
	e := event{kind: replication.EventType(header[4]), seconds: le.Uint32(header), serverID: le.Uint32(header[5:]), file: f.at.File}
	size, end := uint64(le.Uint32(header[9:])), le.Uint32(header[13:])
	switch step := end - uint32(f.at.Offset); {
	case e.kind == replication.HEARTBEAT_EVENT && (end == 0 || step > math.MaxInt32):
	case end != 0:
		f.at.Offset += uint64(step)
	case e.kind != replication.FORMAT_DESCRIPTION_EVENT && le.Uint16(header[17:])&replication.LOG_EVENT_ARTIFICIAL_F == 0:
		f.at.Offset += size // MariaDB 11.4 leaves it out inside a transaction
	}
	e.start, e.end = f.at.Offset-min(size, f.at.Offset), f.at.Offset
	return e
}

// add puts an event in the block, and returns its body to fill in.
func (f *fetcher) add(e event, size int) []byte {
	b := f.block
	from := len(b.data)
	b.data = slices.Grow(b.data, size)[:from+size]
	e.body = b.data[from : from+size : from+size]
	b.events = append(b.events, e)
	return e.body
}

// inflate streams the events of a compressed transaction, which may be far larger than memory.
func (f *fetcher) inflate(ctx context.Context, whole event) error {
	sum := crc32.NewIEEE()
	if _, err := io.CopyN(io.Discard, f.session, 1); err != nil {
		return err
	}
	in := bufio.NewReader(io.TeeReader(io.LimitReader(f.session, int64(whole.end-whole.start)-int64(f.trailer)), sum))
	events, err := f.openPayload(in)
	if err != nil {
		return err
	}
	for header := make([]byte, headerSize); ; {
		if _, err := io.ReadFull(events, header); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		// Flushing here holds back the commit, which comes last, until the checksum is known to be good.
		if len(f.block.data) >= blockBytes {
			if err := f.flush(ctx); err != nil {
				return err
			}
		}
		whole.kind = replication.EventType(header[4])
		if _, err := io.ReadFull(events, f.add(whole, int(binary.LittleEndian.Uint32(header[9:]))-headerSize)); err != nil {
			return err
		}
	}
	trailer, err := f.session.rest()
	if err == nil && f.trailer > 0 && (len(trailer) != f.trailer || binary.LittleEndian.Uint32(trailer) != sum.Sum32()) {
		return errChecksum
	}
	return err
}

// openPayload passes over the fields that lead a compressed transaction, and returns its events.
func (f *fetcher) openPayload(in *bufio.Reader) (io.Reader, error) {
	head, err := in.Peek(headerSize + 64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	fields, compressed := head[headerSize:], false
	// Each is a type, a length and a value. The first two always fit in a byte.
	for ; fields[0] != replication.OTW_PAYLOAD_HEADER_END_MARK; fields = fields[2+fields[1]:] {
		compressed = compressed || fields[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD && fields[2] == replication.ZSTD
	}
	if _, err := in.Discard(len(head) - len(fields) + 1); err != nil || !compressed {
		return in, err
	}
	if f.inflater == nil {
		// With a concurrency of 1 it starts no goroutine, and needs no Close.
		if f.inflater, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return nil, err
		}
	}
	return f.inflater, f.inflater.Reset(in)
}
