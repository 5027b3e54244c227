package main

import (
	"container/heap"
	"fmt"
	"math"
)

type Edge struct{ to, weight int }

type Item struct {
	node, distance int
	index          int
}

type PriorityQueue []*Item

func (pq PriorityQueue) Len() int           { return len(pq) }
func (pq PriorityQueue) Less(i, j int) bool { return pq[i].distance < pq[j].distance }
func (pq PriorityQueue) Swap(i, j int) {
	pq[i], pq[j] = pq[j], pq[i]
	pq[i].index, pq[j].index = i, j
}
func (pq *PriorityQueue) Push(x interface{}) {
	item := x.(*Item)
	item.index = len(*pq)
	*pq = append(*pq, item)
}
func (pq *PriorityQueue) Pop() interface{} {
	old := *pq
	n := len(old)
	item := old[n-1]
	old[n-1] = nil
	*pq = old[:n-1]
	return item
}

func main() {
	graph := [][]Edge{{{1, 7}, {2, 9}, {5, 14}}, {{2, 10}, {3, 15}}, {{3, 11}, {5, 2}}, {{4, 6}}, {}, {{4, 9}}}
	distance := make([]int, len(graph))
	for i := range distance {
		distance[i] = math.MaxInt
	}
	distance[0] = 0
	pq := &PriorityQueue{{node: 0}}
	heap.Init(pq)
	for pq.Len() > 0 {
		current := heap.Pop(pq).(*Item)
		for _, e := range graph[current.node] {
			if d := current.distance + e.weight; d < distance[e.to] {
				distance[e.to] = d
				heap.Push(pq, &Item{node: e.to, distance: d})
			}
		}
	}
	fmt.Println(distance)
}
