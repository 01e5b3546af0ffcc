<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" errors="0" time="36.562733">
	<testsuite tests="4" failures="1" time="0.006000" name="billing" timestamp="2026-12-27T06:15:04Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
		<testcase classname="billing" name="TestFails" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestFails&#xA;    b_test.go:4: �[31mexpected 2&#xA;--- FAIL: TestFails (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="billing" name="TestSkipped" time="0.000000">
			<skipped message="=== RUN   TestSkipped&#xA;    b_test.go:5: later&#xA;--- SKIP: TestSkipped (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="billing" name="TestPasses/part" time="0.000000"></testcase>
		<testcase classname="billing" name="TestPasses" time="0.000000"></testcase>
	</testsuite>
</testsuites>