package mysql

import (
	"encoding/binary"
	"io"
	"slices"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

func (s *session) send(command byte, body []byte) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(s.silence)); err != nil {
		return err
	}
	s.conn.ResetSequence()
	return s.conn.WritePacket(append([]byte{0, 0, 0, 0, command}, body...))
}

// nextPacket reads a packet's header.
func (s *session) nextPacket() error {
	header, err := s.in.Peek(4)
	if err != nil {
		return err
	}
	s.left = int(binary.LittleEndian.Uint32(header)) & wire.MaxPayloadLen
	s.continued = s.left == wire.MaxPayloadLen
	_, err = s.in.Discard(4)
	return err
}

// Read reads the payload that nextPacket began, however many packets it takes.
func (s *session) Read(p []byte) (int, error) {
	for s.left == 0 {
		if !s.continued {
			return 0, io.EOF
		}
		if err := s.nextPacket(); err != nil {
			return 0, err
		}
	}
	n, err := s.in.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, err
}

// rest returns what remains of the payload. It is valid until the next read.
func (s *session) rest() ([]byte, error) {
	if s.left <= s.in.Size() && !s.continued {
		data, err := s.in.Peek(s.left)
		if err == nil {
			_, err = s.in.Discard(s.left)
		}
		s.left, s.scratch = 0, nil
		return data, err
	}
	for s.scratch = s.scratch[:0]; ; {
		have := len(s.scratch)
		s.scratch = slices.Grow(s.scratch, s.left)[:have+s.left]
		if _, err := io.ReadFull(s, s.scratch[have:]); err != nil || !s.continued {
			return s.scratch, err
		}
		if err := s.nextPacket(); err != nil {
			return nil, err
		}
	}
}

// payload returns the next payload, which is not empty, or the server's error.
func (s *session) payload() ([]byte, error) {
	if err := s.nextPacket(); err != nil {
		return nil, err
	}
	data, err := s.rest()
	switch {
	case err != nil:
		return nil, err
	case len(data) == 0:
		return nil, wire.ErrMalformPacket
	case data[0] == wire.ERR_HEADER:
		return nil, s.conn.HandleErrorPacket(data)
	}
	return data, nil
}

// stream runs a statement, and passes on each row as the server sent it. See nextField.
func (s *session) stream(statement string, each func(row []byte) error) error {
	if err := s.send(wire.COM_QUERY, []byte(statement)); err != nil {
		return err
	}
	return s.result(each)
}

// streamBinary is stream in the binary protocol, for a query with no parameters. After an error the session must be closed.
func (s *session) streamBinary(query string, each func(row []byte) error) error {
	if err := s.send(wire.COM_STMT_PREPARE, []byte(query)); err != nil {
		return err
	}
	prepared, err := s.payload()
	if err != nil {
		return err
	} else if len(prepared) < 5 {
		return wire.ErrMalformPacket
	}
	id := slices.Clone(prepared[1:5])
	if err := s.untilEOF(nil); err != nil {
		return err
	}
	const noCursorOnce = "\x00\x01\x00\x00\x00"
	if err := s.send(wire.COM_STMT_EXECUTE, append(id, noCursorOnce...)); err != nil {
		return err
	}
	if err := s.result(each); err != nil {
		return err
	}
	return s.send(wire.COM_STMT_CLOSE, id)
}

// result reads the answer to a statement. One EOF packet follows the column definitions, and another the rows.
func (s *session) result(each func(row []byte) error) error {
	if first, err := s.payload(); err != nil || first[0] == wire.OK_HEADER {
		return err
	}
	if err := s.untilEOF(nil); err != nil {
		return err
	}
	return s.untilEOF(each)
}

// untilEOF passes the payloads before the next EOF packet to each, unless that is nil.
func (s *session) untilEOF(each func(payload []byte) error) error {
	for {
		data, err := s.payload()
		if err != nil || data[0] == wire.EOF_HEADER && len(data) < 9 {
			return err
		}
		if each != nil {
			if err := each(data); err != nil {
				return err
			}
		}
	}
}

// nextField cuts a value off a row of text. A null is nil.
func nextField(row []byte) (field, rest []byte) {
	if n := int(row[0]); n < 251 {
		return row[1 : 1+n], row[1+n:]
	}
	n, null, width := wire.LengthEncodedInt(row)
	if null {
		return nil, row[1:]
	}
	return row[width : width+int(n)], row[width+int(n):]
}
