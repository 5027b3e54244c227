package vec

// Interleave writes the first n elements of the columns as n consecutive rows of dst.
func Interleave(dst []float64, columns [][]float64, n int) {
	active.transpose(dst, len(columns), columns, n, true)
}

// Deinterleave is the inverse of Interleave.
func Deinterleave(columns [][]float64, src []float64, n int) {
	active.transpose(src, len(columns), columns, n, false)
}

// Transpose sets dst[j*dstStride+i] = src[i*srcStride+j] for i < rows and j < cols. The two must not overlap.
func Transpose(dst []float64, dstStride int, src []float64, srcStride, rows, cols int) {
	const strip = 256 // rows of dst that stay in cache while they are filled
	var group [8][]float64
	for j := 0; j < cols; j += strip {
		for i := 0; i < rows; i += len(group) {
			count := min(len(group), rows-i)
			for k := range count {
				group[k] = src[(i+k)*srcStride+j:]
			}
			active.transpose(dst[j*dstStride+i:], dstStride, group[:count], min(strip, cols-j), true)
		}
	}
}

// CopyBlock sets dst[i*dstStride+j] = src[i*srcStride+j] for i < rows and j < cols. The two must not overlap.
func CopyBlock(dst []float64, dstStride int, src []float64, srcStride, rows, cols int) {
	active.copyBlock(dst, dstStride, src, srcStride, rows, cols)
}

func (s instructionSet) copyBlock(dst []float64, dstStride int, src []float64, srcStride, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	lastDst, lastSrc := dst[(rows-1)*dstStride:], src[(rows-1)*srcStride:]
	_, _ = lastDst[cols-1], lastSrc[cols-1]
	switch s {
	case avx512:
		copyBlockAVX512(&dst[0], dstStride, &src[0], srcStride, rows, cols)
	case avx2:
		copyBlockAVX2(&dst[0], dstStride, &src[0], srcStride, rows, cols)
	default:
		for i := range rows {
			copy(dst[i*dstStride:][:cols], src[i*srcStride:])
		}
	}
}

// Prefetch hints that count elements, stride apart from x on, will soon be read. It reads nothing itself.
func Prefetch(x *float64, stride, count int) {
	switch active {
	case avx512:
		prefetchAVX512(x, stride, count)
	case avx2:
		prefetchAVX2(x, stride, count)
	}
}

// transpose copies between n rows that lie stride apart and their columns, in square tiles as wide as a vector.
func (s instructionSet) transpose(rows []float64, stride int, columns [][]float64, n int, toRows bool) {
	if n <= 0 || len(columns) == 0 {
		return
	}
	_ = rows[(n-1)*stride+len(columns)-1]
	for _, column := range columns {
		_ = column[:n]
	}
	lanes, done := 2<<s, 0
	switch {
	case stride == 1 && toRows:
		done = copy(rows, columns[0][:n])
	case stride == 1:
		done = copy(columns[0][:n], rows)
	case (s == avx2 || s == avx512) && n >= lanes:
		done = n &^ (lanes - 1)
		for j := 0; j < len(columns); j += lanes {
			count := min(lanes, len(columns)-j)
			switch {
			case s == avx512 && toRows:
				interleaveAVX512(&rows[j], stride, &columns[j], count, done)
			case s == avx512:
				deinterleaveAVX512(&rows[j], stride, &columns[j], count, done)
			case toRows:
				interleaveAVX2(&rows[j], stride, &columns[j], count, done)
			default:
				deinterleaveAVX2(&rows[j], stride, &columns[j], count, done)
			}
		}
	}
	for j := 0; done < n && j < len(columns); j++ {
		column := columns[j][:n]
		for i := done; i < n; i++ {
			if toRows {
				rows[i*stride+j] = column[i]
			} else {
				column[i] = rows[i*stride+j]
			}
		}
	}
}
