// Runs the commands of tests/local/test_device.py: a JSON list in, a line of JSON out for each.

package veilstat

import java.io.File
import java.util.concurrent.Callable
import java.util.concurrent.Executors

fun main() {
    val commands = Json.parse(System.`in`.reader().readText()) as List<*>
    val threads = Executors.newFixedThreadPool(4)
    val results = threads.invokeAll(commands.map { Callable { perform(it) } })
    threads.shutdown()
    results.forEach { println(it.get()) }
}

private fun perform(command: Any?): String {
    fun text(name: String) = command.field<String>(name)
    fun number(name: String) = command.field<Double>(name)

    if (text("command") == "bloom") {
        return Rappor(command.field("rappor")).bloomBits(text("value"), number("cohort").toInt()).toString()
    }
    if (text("command") == "randomize") {
        val randomizer = Randomizer.of(command.field<Any>("config"))
        val (secret, fresh) = listOf("secret", "fresh").map { text(it).unhex() }
        val grid = Grid.of(command.field<Any>("config"))
        val response = randomizer.permanentResponse(text("collection"), text("value"), secret, grid)
        val report = randomizer.instantaneous(response.report, fresh)
        return """{"tag":"${response.tag}","report":$report,"epsilon":${randomizer.epsilon}}"""
    }
    val device = Device(text("url"), File(text("state")), number("max_epsilon")) { number("now").toLong() }
    return try {
        val outcome = when (val at = command.field<Any>("value")) {
            is List<*> -> device.reportLocation(text("collection"), at[0] as Double, at[1] as Double, text("report_key"))
            else -> device.report(text("collection"), text("value"), text("report_key"))
        }
        """{"outcome":"${outcome.name.lowercase()}","spent":${device.epsilonSpent}}"""
    } catch (refusal: Refusal) {
        """{"outcome":"refused ${refusal.status}"}"""
    } catch (error: Exception) {
        """{"outcome":"${if (error is IllegalArgumentException) "unsafe" else "failed"}"}"""
    }
}
