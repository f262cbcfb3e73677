package veilstat

import kotlin.math.floor
import kotlin.math.min

private const val MAX_CELLS = 4096
internal const val OUTSIDE = "outside"

/** The grid of a collection of locations. Cells count from 0 in the south-west, row by row. */
internal class Grid(parameters: Any) {
    private val bbox = parameters.field<List<*>>("bbox")
        .mapIndexed { at, edge -> (if (at % 2 == 0) 360.0 else 90.0).let { edge.number("bbox", -it, it) } }
        .also { requireSafe(it.size == 4, "bbox") }
    private val west = bbox[0]
    private val south = bbox[1]
    private val north = bbox[3]
    private val width = bbox[2] - west + if (bbox[2] < west) 360 else 0
    private val columns = parameters.count("columns", MAX_CELLS)
    private val rows = parameters.count("rows", MAX_CELLS)

    val size = columns * rows
    val identity: List<Any> = listOf(bbox, columns, rows)
    val values: List<String>
        get() = List(size) { "$it" } + OUTSIDE

    init {
        requireSafe(size in 2..MAX_CELLS, "grid")
        requireSafe(width > 0 && north > south, "bbox")
    }

    /** The cell's number, or OUTSIDE: staying silent there would give the place away. */
    fun valueAt(latitude: Double, longitude: Double): String {
        fun band(offset: Double, length: Double, bands: Int) =
            min((offset.coerceIn(0.0, length) / length * bands).toInt(), bands - 1)

        val eastOf = longitude - west - 360 * floor((longitude - west) / 360)
        val cell = "${band(latitude - south, north - south, rows) * columns + band(eastOf, width, columns)}"
        return if ((latitude in south..north) and (eastOf in 0.0..width)) cell else OUTSIDE
    }

    /**
     * The cell that is so many places down the list by distance, with ties in their own order.
     * It walks every offset, so the work is the same for every cell and rank.
     */
    fun nearest(cell: Int, rank: Int): Int {
        val offsets = (1 - rows until rows).flatMap { up -> (1 - columns until columns).map { up to it } }
        var found = 0
        var passed = 0
        for ((up, across) in offsets.sortedBy { it.first * it.first + it.second * it.second }) {
            val y = cell / columns + up
            val x = cell % columns + across
            val isCell = (y >= 0) and (y < rows) and (x >= 0) and (x < columns)
            found += (isCell and (passed == rank)).bit * (y * columns + x)
            passed += isCell.bit
        }
        return found
    }

    companion object {
        fun of(config: Any?): Grid? = config.field<Any?>("grid")?.let(::Grid)
    }
}
