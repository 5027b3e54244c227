package tape

// nodeSet is the index for hash-consing: it finds a node that is already on the tape. Its slots hold a node plus 1, or
// 0 if they are empty.
//
// Most operations are among the first few users of their newest operand, so each node has a short linked list of those
// users. They lie at the end of the tape, in cache; only the rest go to an open-addressing hash table, where every
// lookup is a cache miss on a long tape.
type nodeSet struct {
	users      []userLinks // of each node
	table      []Node
	tableCount int
}

type userLinks struct{ firstUser, nextSibling Node }

const maxListedUsers = 6

// findSlot returns the slot that holds n, or the empty slot in which to store it.
func (s *nodeSet) findSlot(nodes []node, n node) *Node {
	if n.op > opResult {
		slot := &s.users[max(n.operands[0], n.operands[1], n.operands[2])].firstUser
		for range maxListedUsers {
			if *slot == 0 || nodes[*slot-1] == n {
				return slot
			}
			slot = &s.users[*slot-1].nextSibling
		}
	}
	if 2*s.tableCount >= len(s.table) {
		old := s.table
		s.table = make([]Node, max(64, 4*len(old)))
		for _, entry := range old {
			if entry != 0 {
				*s.probeTable(nodes, nodes[entry-1]) = entry
			}
		}
	}
	slot := s.probeTable(nodes, n)
	if *slot == 0 {
		s.tableCount++
	}
	return slot
}

func (s *nodeSet) probeTable(nodes []node, n node) *Node {
	h := (uint64(uint32(n.operands[0]))<<32 | uint64(uint32(n.operands[1]))) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32 ^ uint64(uint32(n.operands[2]))<<8 ^ uint64(n.op)) * 0xbf58476d1ce4e5b9
	for i := h >> 32; ; i++ {
		if slot := &s.table[i&uint64(len(s.table)-1)]; *slot == 0 || nodes[*slot-1] == n {
			return slot
		}
	}
}
