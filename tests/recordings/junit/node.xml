<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="billing" time="0.012353" disabled="0" errors="0" tests="5" failures="1" skipped="2" hostname="">
		<testcase name="passes" time="0.009997" classname="test"/>
		<testcase name="has &lt;odd> &amp; &amp;quot;quoted&amp;quot; text" time="0.000228" classname="test"/>
		<testcase name="fails" time="0.000346" classname="test" failure="[31mexpected &amp;quot;2&amp;quot;[0m &lt;testcase name=&amp;quot;x&amp;quot;/>">
			<failure type="testCodeFailure" message="[31mexpected &amp;quot;2&amp;quot;[0m &lt;testcase name=&amp;quot;x&amp;quot;/>">
[Error [ERR_TEST_FAILURE]: [31mexpected "2"[0m &lt;testcase name="x"/>] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: [[31mexpected "2"[0m &lt;testcase name="x"/>] }
			</failure>
		</testcase>
		<testcase name="skipped" time="0.000126" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="todo" time="0.000119" classname="test">
			<skipped type="todo" message="true"/>
		</testcase>
	</testsuite>
	<!-- tests 5 -->
	<!-- suites 1 -->
	<!-- pass 2 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 410.141649 -->
</testsuites>
