package xmlscan

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"culvert/cdc"
)

const maxAttributes = 1 << 18

// What a byte may be in a name.
const (
	letter = 1 + iota
	follower
)

var nameBytes = func() (table [256]uint8) {
	for b := range table {
		switch {
		case b|0x20 >= 'a' && b|0x20 <= 'z', b == '_', b >= utf8.RuneSelf:
			table[b] = letter
		case b >= '0' && b <= '9', b == '-', b == '.':
			table[b] = follower
		}
	}
	return table
}()

func (s *Scanner) startTag() error {
	s.rest = s.rest[len("<"):]
	written := s.name(&s.Name)
	for s.Attributes = s.Attributes[:0]; ; {
		if s.skipSpace(); len(s.rest) == 0 || nameBytes[s.rest[0]] != letter {
			break
		}
		if err := s.attribute(); err != nil {
			return err
		}
	}
	empty := s.cut("/")
	if !s.cut(">") {
		return errors.New("a tag is malformed")
	}
	if len(s.open) == cdc.MaxNesting {
		return errDeep
	}
	s.open = append(s.open, element{len(s.names), len(s.names) + len(written) - len(s.Local)})
	s.names, s.closing = append(s.names, written...), empty
	return nil
}

// name takes a name that starts with a letter, and returns it as it is written.
func (s *Scanner) name(into *Name) (written []byte) {
	rest, local, end := s.rest, 0, 1
	for ; end < len(rest); end++ {
		if b := rest[end]; b == ':' && local == 0 {
			local = end + 1
		} else if nameBytes[b] == 0 {
			break
		}
	}
	into.Prefix, into.Local, s.rest = rest[:max(local-1, 0)], rest[local:end], rest[end:]
	return rest[:end]
}

func (s *Scanner) attribute() (err error) {
	if len(s.Attributes) == maxAttributes {
		return fmt.Errorf("an element is over the limit of %d attributes", maxAttributes)
	}
	s.Attributes = append(s.Attributes, Attribute{})
	a := &s.Attributes[len(s.Attributes)-1]
	s.name(&a.Name)
	s.skipSpace()
	assigned := s.cut("=")
	if s.skipSpace(); !assigned || len(s.rest) == 0 || s.rest[0] != '"' && s.rest[0] != '\'' {
		return errors.New("an attribute has no quoted value")
	}
	if a.Value, err = s.quoted(); err == nil {
		a.Value, err = s.decode(a.Value, inAttribute)
	}
	return err
}

// quoted takes a quote, and all up to the next of its kind.
func (s *Scanner) quoted() ([]byte, error) {
	quote, rest := s.rest[0], s.rest[1:]
	size := bytes.IndexByte(rest, quote)
	if size < 0 {
		s.rest = rest[len(rest):]
		return nil, errShort
	}
	s.rest = rest[size+1:]
	return rest[:size], nil
}

// skipDoctype passes a declaration without heeding it.
func (s *Scanner) skipDoctype() (err error) {
	for depth := 1; depth > 0 && err == nil; {
		switch {
		case len(s.rest) == 0:
			return errShort
		case s.rest[0] == '"' || s.rest[0] == '\'':
			_, err = s.quoted()
		case s.cut("<!--"):
			_, err = s.until("-->")
		case s.cut("<"):
			depth++
		case s.cut(">"):
			depth--
		default:
			s.rest = s.rest[1:]
		}
	}
	return err
}
