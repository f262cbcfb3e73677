package veilstat

import kotlin.math.floor
import kotlin.math.min

private const val MAX_CELLS = 4096
internal const val OUTSIDE = "outside"

/** The grid of a collection of locations. Cells count from 0 in the south-west, row by row. */
internal class Grid(parameters: Any) {
    private val bbox = parameters.field<List<*>>("bbox").filterIsInstance<Double>()
        .also { require(it.size == 4) { "The grid's box must be four numbers." } }
    private val west = bbox[0]
    private val south = bbox[1]
    private val north = bbox[3]
    private val width = bbox[2] - west + if (bbox[2] < west) 360 else 0
    private val columns = parameters.count("columns", MAX_CELLS)
    private val rows = parameters.count("rows", MAX_CELLS)

    val size = columns * rows
    val identity: List<Any> = listOf<Any>("grid") + bbox + columns + rows

    init {
        require(size in 2..MAX_CELLS) { "The grid must have from 2 to $MAX_CELLS cells." }
        require(width > 0 && north > south) { "The grid's box is empty." }
    }

    /** The cell's number, or OUTSIDE: staying silent there would give the place away. */
    fun valueAt(latitude: Double, longitude: Double): String {
        val eastOf = longitude - west - 360 * floor((longitude - west) / 360)
        if (latitude !in south..north || eastOf !in 0.0..width) return OUTSIDE
        val column = min((eastOf / width * columns).toInt(), columns - 1)
        val row = min(((latitude - south) / (north - south) * rows).toInt(), rows - 1)
        return (row * columns + column).toString()
    }

    /** All cells, the nearest first, and in their own order where equally near. */
    fun byDistance(cell: Int): List<Int> = (0 until size).sortedBy {
        val (up, across) = it / columns - cell / columns to it % columns - cell % columns
        up * up + across * across
    }

    companion object {
        fun of(config: Any?): Grid? = config.field<Any?>("grid")?.let(::Grid)
    }
}
