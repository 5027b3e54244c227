package num

import (
	"cmp"
	"math"
	"slices"
)

// Ranker computes sorting permutations by LSD radix sort, several times faster than by comparison. It reuses its
// buffers, so it belongs to one goroutine. The zero value is ready to use.
type Ranker struct {
	// keys holds an order-preserving encoding of each value as a float32 in its high half, and its index in the low half.
	keys, buffer []uint64
}

// Argsort returns the indices of values in ascending order of value, in the memory of dst. It is stable.
func (r *Ranker) Argsort(dst []int32, values []float64) []int32 {
	dst = r.ArgsortFloat32(dst, values)
	compare := func(a, b int32) int { return cmp.Or(cmp.Compare(values[a], values[b]), cmp.Compare(a, b)) }
	for start, end := 0, 0; start < len(dst); start = end {
		isSorted := true
		for end++; end < len(dst) && r.keys[end]>>32 == r.keys[start]>>32; end++ {
			isSorted = isSorted && values[dst[end-1]] <= values[dst[end]]
		}
		if !isSorted {
			slices.SortFunc(dst[start:end], compare)
		}
	}
	return dst
}

// ArgsortFloat32 is Argsort of the values rounded to float32: those that agree to 7 digits may keep their order.
func (r *Ranker) ArgsortFloat32(dst []int32, values []float64) []int32 {
	const digitBits, passCount = 11, 3
	const radix = 1 << digitBits
	n := len(values)
	r.keys, r.buffer = slices.Grow(r.keys[:0], n)[:n], slices.Grow(r.buffer[:0], n)[:n]
	var counts [passCount][radix]int32
	for i, x := range values {
		key := math.Float32bits(float32(x))
		key ^= uint32(int32(key)>>31) | 1<<31
		r.keys[i] = uint64(key)<<32 | uint64(i)
		counts[0][key%radix]++
		counts[1][key>>digitBits%radix]++
		counts[2][key>>(2*digitBits)]++
	}
	for pass := range counts {
		offsets, sum, shift := &counts[pass], int32(0), uint(32+pass*digitBits)%64
		for digit, count := range offsets {
			offsets[digit], sum = sum, sum+count
		}
		buffer := r.buffer
		for _, key := range r.keys {
			digit := key >> shift % radix
			buffer[offsets[digit]] = key
			offsets[digit]++
		}
		r.keys, r.buffer = r.buffer, r.keys
	}
	dst = slices.Grow(dst[:0], n)[:n]
	for i, key := range r.keys {
		dst[i] = int32(key)
	}
	return dst
}
