package extract

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/antchfx/xpath"

	"culvert/formats/xmlscan"
)

const maxXMLNodes = 1 << 20

// document is one parsed XML text, whose memory serves the next.
type document struct {
	// nodes are in document order, each element's attributes right after it. Node 0 is the root,
	// so 0 also means "none" in a link.
	nodes   []xmlNode
	scanner xmlscan.Scanner
	// open is the element that the scanner is in.
	open int32
	// joined is the value of the text node numbered joining.
	joined  []byte
	joining int32

	start   cursor
	cursors []cursor
	moves   int
	result  []byte
}

type xmlNode struct {
	kind                                xpath.NodeType
	prefix, local, value                string
	parent, first, last, previous, next int32
	// end is the first node after an element's descendants.
	end int32
}

// view returns bytes as a string that must not outlive the current document.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (d *document) parse(text []byte) error {
	d.nodes, d.open, d.joining = append(d.nodes[:0], xmlNode{kind: xpath.RootNode}), 0, 0
	s, roots := &d.scanner, 0
	for s.Reset(text); len(d.nodes) <= maxXMLNodes; {
		switch kind, err := s.Next(); kind {
		case xmlscan.Start:
			if d.open == 0 {
				roots++
			}
			d.open = d.add(xmlNode{kind: xpath.ElementNode, prefix: view(s.Prefix), local: view(s.Local)})
			for _, a := range s.Attributes {
				d.nodes = append(d.nodes, xmlNode{kind: xpath.AttributeNode, prefix: view(a.Prefix), local: view(a.Local), value: view(a.Value), parent: d.open})
			}
		case xmlscan.End:
			d.close()
		case xmlscan.Comment:
			d.add(xmlNode{kind: xpath.CommentNode, value: view(s.Text)})
		case xmlscan.Text:
			if d.open != 0 {
				d.addText(view(s.Text))
			} else if len(bytes.Trim(s.Text, " \t\r\n")) > 0 {
				return errors.New("the XML has text outside its outermost element")
			}
		default:
			if !errors.Is(err, io.EOF) {
				return err
			} else if roots != 1 {
				return errors.New("the XML needs exactly one outermost element")
			}
			d.close()
			return nil
		}
	}
	return fmt.Errorf("the XML is over the limit of %d nodes", maxXMLNodes)
}

// add links a node in as the open element's last child.
func (d *document) add(n xmlNode) int32 {
	at, parent := int32(len(d.nodes)), &d.nodes[d.open]
	n.parent, n.previous = d.open, parent.last
	if parent.last == 0 {
		parent.first = at
	} else {
		d.nodes[parent.last].next = at
	}
	parent.last = at
	d.nodes = append(d.nodes, n)
	return at
}

// addText joins text and CDATA that touch, which XPath sees as one node.
func (d *document) addText(text string) {
	last := &d.nodes[d.nodes[d.open].last]
	if last.kind != xpath.TextNode {
		d.add(xmlNode{kind: xpath.TextNode, value: text})
		return
	}
	if at := d.nodes[d.open].last; d.joining != at {
		d.joining, d.joined = at, append(d.joined[len(d.joined):], last.value...)
	}
	d.joined = append(d.joined, text...)
	last.value = view(d.joined)
}

func (d *document) close() {
	n := &d.nodes[d.open]
	n.end, d.open = int32(len(d.nodes)), n.parent
}
