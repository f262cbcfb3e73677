package veilstat

/**
 * Reads JSON into maps, lists, strings, doubles, booleans and nulls. Android and the JVM have no
 * reader in common, and one config is too little to make an app depend on a library.
 */
internal class Json private constructor(private val text: String) {
    private var at = 0

    private fun value(): Any? = when {
        skips("{") -> sequence("}") { string().also { expect(":") } to value() }.toMap()
        skips("[") -> sequence("]", ::value)
        skips("true") -> true
        skips("false") -> false
        skips("null") -> null
        text.startsWith("\"", at) -> string()
        else -> buildString { while (peek() in "+-.eE0123456789") append(next()) }.toDouble()
    }

    private fun <T> sequence(end: String, item: () -> T): List<T> = buildList {
        while (!skips(end)) {
            if (isNotEmpty()) expect(",")
            add(item())
        }
    }

    private fun string(): String = buildString {
        expect("\"")
        while (peek() != '"') append(next().let { if (it == '\\') escaped() else it })
        next()
    }

    private fun escaped(): Char = when (val letter = next()) {
        'u' -> CharArray(4) { next() }.concatToString().toInt(16).toChar()
        in "bfnrt" -> "\b\u000c\n\r\t"["bfnrt".indexOf(letter)]
        else -> letter
    }

    private fun skips(token: String): Boolean {
        while (peek().isWhitespace()) at++
        return text.startsWith(token, at).also { if (it) at += token.length }
    }

    private fun expect(token: String) = require(skips(token)) { "The reply is not JSON." }

    private fun peek(): Char = requireNotNull(text.getOrNull(at)) { "The reply was cut short." }

    private fun next(): Char = peek().also { at++ }

    companion object {
        fun parse(text: String): Any? = Json(text).value()
    }
}

internal inline fun <reified T> Any?.field(name: String): T {
    val value = (this as? Map<*, *>)?.get(name)
    require(value is T) { "The collection's config is not safe to use: $name is not valid." }
    return value
}

internal fun Any?.count(name: String, most: Int): Int {
    val count = field<Double>(name)
    require(count % 1 == 0.0 && count >= 1 && count <= most) { "$name must be from 1 to $most." }
    return count.toInt()
}
