<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="5"
	failures="1"
	disabled="1"
	skipped="2"
	hostname=""
	time="0"
	timestamp="2026-12-27T06:15:42"
	>
	<testcase name="passes" classname="passes" time="0.00284659" status="run">
		<system-out>[NON-XML-CHAR-0x1B][32mready &amp; a &lt; b &lt;failure/&gt;
</system-out>
	</testcase>
	<testcase name="fails" classname="fails" time="0.00273801" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="skipped" classname="skipped" time="0.0023763" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="disabled" classname="disabled" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="missing" classname="missing" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: no-such-program</system-out>
	</testcase>
</testsuite>
