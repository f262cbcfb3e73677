package veilstat

import java.io.ByteArrayOutputStream
import java.io.DataInputStream
import java.io.IOException
import java.net.InetSocketAddress
import java.net.Proxy
import java.net.ProxySelector
import java.net.Socket
import java.net.URI
import javax.net.ssl.SSLSocket
import javax.net.ssl.SSLSocketFactory

private const val TIMEOUT_MILLISECONDS = 30_000
private const val MAX_BODY_BYTES = 16 shl 20
private const val MAX_LINE_BYTES = 1 shl 16

internal class HttpReply(val status: Int, val body: String)

/**
 * One HTTP/1.1 request, on a connection of its own. HttpURLConnection cannot be kept from adding
 * the app's cookies and passwords, which would name the person behind a report.
 */
internal fun exchange(uri: URI, headers: Map<String, String>, body: String?): HttpReply {
    val isSecure = uri.scheme.equals("https", ignoreCase = true)
    val port = if (uri.port >= 0) uri.port else if (isSecure) 443 else 80
    val host = uri.host.removeSurrounding("[", "]")
    val proxy = ProxySelector.getDefault()?.select(uri)?.firstOrNull() ?: Proxy.NO_PROXY
    val relay = (proxy.address() as? InetSocketAddress)?.takeIf { proxy.type() == Proxy.Type.HTTP }

    Socket().use { plain ->
        plain.soTimeout = TIMEOUT_MILLISECONDS
        plain.connect(InetSocketAddress(relay?.hostString ?: host, relay?.port ?: port), TIMEOUT_MILLISECONDS)
        if (relay != null && isSecure) {
            plain.send("CONNECT ${uri.host}:$port", mapOf("Host" to "${uri.host}:$port"), "")
            if (DataInputStream(plain.getInputStream()).head().first != 200) throw IOException("The proxy refused.")
        }
        val socket = if (isSecure) secured(plain, host, port) else plain
        val framing = listOfNotNull(
            "Host" to uri.rawAuthority.substringAfter("@"),
            "Connection" to "close",
            body?.let { "Content-Length" to "${it.toByteArray().size}" },
        )
        val target = if (relay != null && !isSecure) uri.toASCIIString() else uri.rawPath
        socket.send("${if (body == null) "GET" else "POST"} $target", framing.toMap() + headers, body.orEmpty())
        return DataInputStream(socket.getInputStream().buffered()).reply()
    }
}

private fun secured(plain: Socket, host: String, port: Int): Socket {
    val socket = (SSLSocketFactory.getDefault() as SSLSocketFactory).createSocket(plain, host, port, true) as SSLSocket
    // Without this, a certificate for any name would do.
    socket.sslParameters = socket.sslParameters.apply { endpointIdentificationAlgorithm = "HTTPS" }
    socket.startHandshake()
    return socket
}

private fun Socket.send(start: String, headers: Map<String, String>, body: String) {
    val lines = listOf("$start HTTP/1.1") + headers.map { "${it.key}: ${it.value}" } + "" + body
    getOutputStream().apply { write(lines.joinToString("\r\n").toByteArray()) }.flush()
}

private fun DataInputStream.line() = buildString {
    while (!endsWith('\n')) {
        if (length > MAX_LINE_BYTES) throw IOException("A line of the reply is too long.")
        append(readUnsignedByte().toChar())
    }
}.trim()

/** The status, and the headers in lower case. */
private fun DataInputStream.head(): Pair<Int, Map<String, String>> {
    val status = line().split(" ").getOrNull(1)?.toIntOrNull() ?: throw IOException("The reply is not HTTP.")
    val lines = generateSequence { line().lowercase().ifEmpty { null } }.take(1000)
    return status to lines.associate { it.substringBefore(":") to it.substringAfter(":").trim() }
}

private fun DataInputStream.reply(): HttpReply {
    val (status, headers) = head()
    val body = ByteArrayOutputStream()

    fun take(size: Int?): Int {
        if (size == null || size !in 0..MAX_BODY_BYTES - body.size()) throw IOException("The reply is too long.")
        body.write(ByteArray(size).also(::readFully))
        return size
    }

    when {
        headers["transfer-encoding"] == "chunked" -> while (take(line().substringBefore(";").toIntOrNull(16)) > 0) line()
        "content-length" in headers -> take(headers["content-length"]?.toIntOrNull())
        else -> generateSequence { read().takeIf { it >= 0 } }.take(MAX_BODY_BYTES).forEach { body.write(it) }
    }
    return HttpReply(status, body.toString("UTF-8"))
}
