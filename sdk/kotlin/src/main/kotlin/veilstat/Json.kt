package veilstat

private const val MAX_DEPTH = 32

/**
 * Reads and writes JSON as maps, lists, strings, doubles, booleans and nulls. Android and the JVM
 * have no library for it in common, and this is too little to make an app depend on one.
 */
internal class Json private constructor(private val text: String) {
    private var at = 0

    private fun value(depth: Int): Any? = when {
        depth > MAX_DEPTH -> throw IllegalArgumentException("The JSON is nested too deeply.")
        skips("{") -> sequence("}") { string().also { expect(":") } to value(depth + 1) }.toMap()
        skips("[") -> sequence("]") { value(depth + 1) }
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
        fun parse(text: String): Any? = Json(text).value(0)

        /** In ASCII. A whole double is written as an integer, as it was before it was read. */
        fun write(value: Any?): String = when (value) {
            is Map<*, *> -> value.entries.joinToString(",", "{", "}") { "${write(it.key)}:${write(it.value)}" }
            is List<*> -> value.joinToString(",", "[", "]", transform = ::write)
            is String -> value.asIterable().joinToString("", "\"", "\"") {
                if (it in ' '..'~' && it !in "\"\\") "$it" else "\\u" + it.code.toString(16).padStart(4, '0')
            }
            is Double -> when {
                !value.isFinite() -> "null"
                value == value.toLong().toDouble() -> value.toLong().toString()
                else -> value.toString()
            }
            else -> value.toString()
        }
    }
}
