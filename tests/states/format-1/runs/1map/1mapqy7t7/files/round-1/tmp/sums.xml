<testsuite><testcase classname="Sums" name="adds"><failure message="5"/></testcase></testsuite>
