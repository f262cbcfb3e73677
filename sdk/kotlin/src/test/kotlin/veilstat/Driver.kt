// Runs the commands of tests/veilstat/dp/ldp/test_device.py. Each line in is a JSON list of
// commands to run at the same time, and each line out the list of their results.

package veilstat

import java.io.File
import java.net.CookieHandler
import java.net.URI
import java.util.concurrent.Callable
import java.util.concurrent.Executors

/** As in an app whose user has signed in. */
private object SignedIn : CookieHandler() {
    override fun get(uri: URI, headers: Map<String, List<String>>) = mapOf("Cookie" to listOf("user=7"))

    override fun put(uri: URI, headers: Map<String, List<String>>) = Unit
}

fun main() {
    CookieHandler.setDefault(SignedIn)
    val threads = Executors.newFixedThreadPool(4)
    try {
        for (line in generateSequence(::readLine)) {
            val results = threads.invokeAll((Json.parse(line) as List<*>).map { Callable { perform(it) } })
            println(Json.write(results.map { it.get() }))
        }
    } finally {
        threads.shutdown()
    }
}

private fun perform(command: Any?): Any = when (command.field<String>("command")) {
    "bloom" -> Rappor(command.field("rappor")).bloomBits(command.field("value"), command.field<Double>("cohort").toInt())
    "randomize" -> randomize(command)
    "spent" -> {
        Thread.sleep((1000 * command.field<Double>("after")).toLong())
        deviceOf(command).epsilonSpent.also { File(command.field<String>("then_create")).createNewFile() }
    }
    else -> report(command)
}

private fun randomize(command: Any?): Any {
    val randomizer = Randomizer.of(command.field<Any>("config"))
    val draws = Draws(command.field<String>("seed").chunked(2) { "$it".toInt(16).toByte() }.toByteArray())
    val report = randomizer.instantaneous(randomizer.respond(command.field("value"), draws), draws)
    return mapOf("report" to report, "draws" to draws.drawn, "epsilon" to randomizer.epsilon)
}

private fun deviceOf(command: Any?) = Device(
    command.field("url"),
    File(command.field<String>("state")),
    command.field<Double>("max_epsilon"),
    command.field<Double?>("renewal_seconds")?.toLong(),
) { command.field<Double>("now").toLong() }

private fun report(command: Any?): Any = try {
    val device = deviceOf(command)
    val (name, key) = listOf("collection", "report_key").map { command.field<String>(it) }
    val ticket = command.field<String?>("ticket")
    val value = command.field<Any>("value")
    val parts = (value as? List<*>).orEmpty()
    val outcome = when (command.field<String?>("kind")) {
        "set" -> device.reportSet(name, parts.map { it as String }, key, ticket)
        "pair" -> device.reportPair(name, parts[0] as String, parts[1] as String, key, ticket)
        "location" -> device.reportLocation(name, parts[0] as Double, parts[1] as Double, key, ticket)
        else -> if (value is Double) device.report(name, value, key, ticket) else device.report(name, "$value", key, ticket)
    }
    mapOf("outcome" to outcome.name.lowercase(), "spent" to device.epsilonSpent, "ever" to device.epsilonSpentEver)
} catch (refusal: Refusal) {
    mapOf("outcome" to "refused ${refusal.status}")
} catch (error: Exception) {
    mapOf("outcome" to if (error is IllegalArgumentException) "unsafe" else "failed")
}
