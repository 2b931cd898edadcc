package jsonscan

import (
	"encoding/binary"
	"encoding/json"

	"culvert/cdc"
	"culvert/formats/plain"
)

var le = binary.LittleEndian

// Members are the keys that a series of objects is known to have, numbered from 0.
// They learn the order in which the keys come.
type Members struct {
	// list begins with a mark for the start of an object, so member n is at n+1.
	list   []member
	places map[string]int32
	// guesses has the place that was last found for a key, by slotOf. It is made when keys first come out of order.
	guesses *[guessSlots]int32
	// previous is the place in list of the last key taken.
	previous int32
}

type member struct {
	// head is the first bytes of text, and mask covers those that exist.
	head, mask [2]uint64
	// text is the quoted key and a colon.
	text string
	// next is the place of the member that came after this one last time.
	next int32
	kind cdc.Kind
}

// Add adds a key, as the one that is likely to follow the last one added. Fill takes values
// in the usual form of kind, which is Null if only the caller can read them.
func (m *Members) Add(key string, kind cdc.Kind) {
	if m.list == nil {
		m.list, m.places = make([]member, 1), map[string]int32{}
	}
	quoted, _ := json.Marshal(key) // a string always marshals
	added, at := member{text: string(quoted) + ":", next: 1, kind: kind}, int32(len(m.list))
	for i := range min(len(added.text), 16) {
		added.head[i/8] |= uint64(added.text[i]) << (i % 8 * 8)
		added.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	m.list[at-1].next, m.places[key] = at, at
	m.list = append(m.list, added)
}

// Len returns the number of members.
func (m *Members) Len() int { return len(m.list) - 1 }

// What Fill stops at, if not at a member's value.
const (
	// Ended means that the object is over, or that there is a fault.
	Ended = -1
	// Unknown means that the next key is no member's. It is not yet taken.
	Unknown = -2
)

// Fill is the loop that sets the product's speed. It goes on through an object whose members
// become the values at index row of columns, and counts those that it adds. It stops after a key whose value
// it leaves to the caller: one with no column, a repeated one, or any that is not plain and short.
// It then returns that member's number. m must not be empty.
//
// A key usually costs one comparison. The usual values are read here, with no call, because
// around each call the compiler stores and reloads all that the loop keeps in registers.
func (s *Scanner) Fill(m *Members, columns []*cdc.Vector, row int) (stop, filled int) {
	data, pos, at := s.data, s.pos, m.previous
	if s.opened {
		at = 0
	}
	for {
		previous, start := at, pos
		at = m.list[previous].next
		f, expected := &m.list[at], false
		if pos+18 <= len(data) && (data[pos] == ',') != s.opened {
			if !s.opened {
				if pos++; data[pos] == ' ' {
					pos++
				}
			}
			key := (*[16]byte)(data[pos : pos+16])
			expected = (le.Uint64(key[:8])&f.mask[0]^f.head[0])|(le.Uint64(key[8:])&f.mask[1]^f.head[1]) == 0
			if pos += len(f.text); len(f.text) > 16 {
				expected = expected && pos <= len(data) && string(data[pos-len(f.text):pos]) == f.text
			}
		}
		if !expected {
			if s.pos = start; !s.More() {
				return Ended, filled
			}
			if at = s.findMember(m, previous); at == 0 {
				m.previous = previous
				return Unknown, filled
			}
			f, pos = &m.list[at], s.pos
		}
		s.opened = false
		if int(at) > len(columns) || pos+9 > len(data) {
			break
		}
		v := columns[at-1]
		if len(v.Nulls) != row {
			break
		}
		if data[pos] == ' ' {
			pos++
		}

		word := le.Uint64(data[pos : pos+8])
		if uint32(word) == nullWord {
			v.AppendNull()
			pos, filled = pos+4, filled+1
			continue
		}
		switch f.kind {
		case cdc.String:
			if byte(word) != '"' {
				goto unusual
			}
			// The string is copied while it is searched.
			from, to := pos+1, len(v.Data)
			for room := v.Data[:cap(v.Data)]; ; from, to = from+16, to+16 {
				if from+16 > len(data) || to+16 > len(room) {
					goto unusual
				}
				block := (*[16]byte)(data[from : from+16])
				low, high := special(le.Uint64(block[:8])), special(le.Uint64(block[8:]))
				if *(*[16]byte)(room[to : to+16]) = *block; low|high != 0 {
					n := firstMarked(low, high)
					from, to = from+n, to+n
					break
				}
			}
			if data[from] != '"' {
				goto unusual
			}
			v.Data, pos = v.Data[:to], from+1
			v.EndBytes()

		case cdc.Int8, cdc.Int16, cdc.Int32, cdc.Int64, cdc.Float64:
			var n uint64
			negative := 0
			if byte(word) == '-' {
				negative = 1
			}
			first, point := pos+negative, 0
			end := first
			for {
				if end+8 > len(data) {
					goto unusual
				}
				w := le.Uint64(data[end:end+8]) ^ ones*'0'
				count := countDigits(w)
				if n, end = n*powersOfTen[count&15]+valueOf(w, count), end+count; count == 8 {
					continue
				}
				if data[end] != '.' || point > 0 {
					break
				}
				point, end = end, end+1
			}
			whole, places := end-first, 0
			if point > 0 {
				whole, places = point-first, end-point-1
			}
			if whole == 0 || data[first] == '0' && whole > 1 || data[end]|0x20 == 'e' {
				goto unusual
			}
			if f.kind == cdc.Float64 {
				if whole+places > exactDigits || point > 0 && places == 0 {
					goto unusual
				}
				v.AppendFloat(shortFloat(n, places, negative))
			} else {
				signed := int64(n) ^ -int64(negative) + int64(negative)
				if point > 0 || whole > 19 || int64(n) < 0 || !plain.IntegerFits(signed, f.kind) {
					goto unusual
				}
				v.AppendInt(signed)
			}
			pos = end

		case cdc.Bool:
			isTrue, ok := boolAt(word)
			if !ok {
				goto unusual
			}
			v.AppendInt(int64(isTrue))
			pos += 5 - int(isTrue)

		default:
			goto unusual
		}
		filled++
	}
unusual:
	s.pos, m.previous = pos, at
	return int(at) - 1, filled
}

const nullWord = 'n' | 'u'<<8 | 'l'<<16 | 'l'<<24

// findMember takes a key that is spaced out or is not the expected one, and returns its place.
// If it is no member's, it takes nothing and returns 0.
func (s *Scanner) findMember(m *Members, previous int32) int32 {
	// The order is kept if just one key is missing, as it is when a writer leaves out nulls.
	if after := m.list[m.list[previous].next].next; s.Take(m.list[after].text) {
		return after
	}
	start := s.pos
	if m.guesses == nil {
		m.guesses = new([guessSlots]int32)
	}
	key := s.Key()
	guess := &m.guesses[slotOf(key)]
	at := *guess
	if at == 0 || string(s.data[start:s.pos]) != m.list[at].text {
		at = m.places[string(key)]
		*guess = at
	}
	if at != 0 {
		m.list[previous].next = at
	} else if s.err == nil {
		s.pos = start
	}
	return at
}

const (
	guessBits  = 9
	guessSlots = 1 << guessBits
)

// slotOf looks only at a key's ends, where keys mostly differ. That costs less than the map's hash.
func slotOf(key []byte) uint64 {
	const odd = 0x9e3779b97f4a7c15
	n, mixed := len(key), uint64(len(key))
	if n >= 4 {
		mixed += uint64(le.Uint32(key))<<32 | uint64(le.Uint32(key[n-4:]))
	} else if n > 0 {
		mixed += uint64(key[0])<<24 | uint64(key[n/2])<<16 | uint64(key[n-1])<<8
	}
	return (mixed ^ mixed>>29) * odd >> (64 - guessBits)
}
