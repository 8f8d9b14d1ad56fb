// Runs GoogleTest's tests. The linker puts this before RUN_ALL_TESTS(), whichever main calls that.
#include <gtest/gtest.h>

#include <map>

#include "events.hpp"

namespace jaild {
namespace {

using namespace testing;

string name_of(const TestInfo &test) { return string(test.test_suite_name()) + '.' + test.name(); }

void fail(const string &kind, const string &file, const string &name, const TestResult &result, const char *parameter) {
    string message, details = parameter ? "With " + string(parameter) + '\n' : "";
    for (int index = 0; index < result.total_part_count() && index < 100; index++) {
        const TestPartResult &part = result.GetTestPartResult(index);
        if (!part.failed()) continue;
        if (message.empty()) message = part.summary();
        if (part.file_name()) details += string(part.file_name()) + ':' + std::to_string(part.line_number()) + ": ";
        details += string(part.summary()) + '\n';
    }
    write(kind, file, name, message, details);
}

struct Listener : EmptyTestEventListener {
    const TestSuite *suite = nullptr;
    string file;

    void OnTestSuiteStart(const TestSuite &started) override {
        suite = &started;
        for (int index = suite->total_test_count(); index--;) {
            if (suite->GetTestInfo(index)->should_run()) file = instructors(suite->GetTestInfo(index)->file());
        }
        begin("open", file, suite->name());
    }

    void OnTestStart(const TestInfo &test) override { begin("start", instructors(test.file()), name_of(test)); }

    void OnTestEnd(const TestInfo &test) override {
        string own = instructors(test.file());
        if (test.result()->Failed()) {
            fail("fail", own, name_of(test), *test.result(), test.value_param());
        } else if (suite->ad_hoc_test_result().Failed()) {
            fail("fail", own, name_of(test), suite->ad_hoc_test_result(), nullptr);
        } else {
            write(test.result()->Skipped() ? "skip" : "pass", own, name_of(test));
        }
    }

    void OnTestSuiteEnd(const TestSuite &ended) override { write("close", file, ended.name()); }
};

}  // namespace
}  // namespace jaild

extern "C" int __real__ZN7testing8UnitTest3RunEv(testing::UnitTest *);

extern "C" int __wrap__ZN7testing8UnitTest3RunEv(testing::UnitTest *tests) {
    using namespace jaild;
    // A death test may start the program again, to run one statement.
    for (const string &argument : internal::GetArgvs()) {
        if (argument.find("internal_run_death_test") != string::npos) return __real__ZN7testing8UnitTest3RunEv(tests);
    }
    string filter;
    for (int index = 0; index < tests->total_test_suite_count(); index++) {
        const TestSuite &suite = *tests->GetTestSuite(index);
        for (int place = 0; place < suite.total_test_count(); place++) {
            const TestInfo &test = *suite.GetTestInfo(place);
            string file = instructors(test.file()), name = name_of(test), parts = '/' + name;
            if (file.empty()) continue;
            bool is_off = parts.find("/DISABLED_") != string::npos || parts.find(".DISABLED_") != string::npos;
            write(is_off ? "off" : "test", file, name);
            if (!is_done(file, name)) filter += name + ':';
        }
    }
    GTEST_FLAG(filter) = filter + "none";
    delete tests->listeners().Release(tests->listeners().default_result_printer());
    tests->listeners().Append(new Listener);
    (void)__real__ZN7testing8UnitTest3RunEv(tests);
    write("end", "", "");
    fflush(stdout);
    _exit(0);
}
