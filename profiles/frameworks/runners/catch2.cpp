// Runs the tests of Catch2 2 or 3. The linker puts this before main, whether that is Catch2's or the instructor's.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_test_case_info.hpp>
#include <catch2/interfaces/catch_interfaces_registry_hub.hpp>
#include <catch2/interfaces/catch_interfaces_testcase.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#define VERSION 3
using Base = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include <catch2/catch.hpp>
#define VERSION 2
using Base = Catch::TestEventListenerBase;
#endif

#include "events.hpp"

namespace jaild {
namespace {

using namespace Catch;

struct Listener : Base {
    using Base::Base;
    string file, name, message, details;
    bool is_dying = false;

    void testCaseStarting(const TestCaseInfo &test) override {
        file = instructors(test.lineInfo.file), name = test.name, message = details = "";
        begin("start", file, name);
    }

    void note(const AssertionStats &stats) {
        const AssertionResult &result = stats.assertionResult;
        // Catch2 ends the test as it handles a signal. jailctl explains a crash better.
        is_dying |= result.getResultType() == ResultWas::FatalErrorCondition;
        if (result.isOk() || details.size() > 2000) return;
        string text = result.hasExpression() ? result.getExpressionInMacro() : "";
        if (result.hasExpandedExpression()) text += "\nwith expansion: " + result.getExpandedExpression();
        if (result.getResultType() == ResultWas::ThrewException) text += "\nthrew an exception:";
        if (result.getResultType() == ResultWas::DidntThrowException) text += "\nthrew no exception";
        for (const auto &info : stats.infoMessages) text += '\n' + info.message;
        if (message.empty()) message = text;
        details += string(result.getSourceInfo().file) + ':' + std::to_string(result.getSourceInfo().line) + ": " + text + '\n';
    }

#if VERSION == 2
    bool assertionEnded(const AssertionStats &stats) override { return note(stats), true; }
    static bool is_skipped(const Totals &) { return false; }
#else
    void assertionEnded(const AssertionStats &stats) override { note(stats); }
    static bool is_skipped(const Totals &totals) { return totals.testCases.skipped; }
#endif

    void testCaseEnded(const TestCaseStats &stats) override {
        const char *kind = stats.totals.testCases.failed ? "fail" : is_skipped(stats.totals) ? "skip" : "pass";
        if (!is_dying) write(kind, file, name, message, details);
    }

    void testRunEnded(const TestRunStats &) override {
        if (is_dying) return;
        write("end", "", "");
        fflush(stdout);
        _exit(0);
    }
};

CATCH_REGISTER_LISTENER(Listener)

// Catch2 does not run a hidden test.
void declare(TestCaseInfo &test) {
    string file = instructors(test.lineInfo.file);
    if (!file.empty()) write(test.isHidden() ? "off" : "test", file, test.name);
#if VERSION == 2
    auto hidden = TestCaseInfo::SpecialProperties(test.properties | TestCaseInfo::IsHidden);
#else
    auto hidden = TestCaseProperties(int(test.properties) | int(TestCaseProperties::IsHidden));
#endif
    if (file.empty() || is_done(file, test.name)) test.properties = hidden;
}

}  // namespace
}  // namespace jaild

extern "C" int __real_main(int, const char **);

extern "C" int __wrap_main(int, const char **given) {
    const auto &registry = Catch::getRegistryHub().getTestCaseRegistry();
#if VERSION == 2
    for (const auto &test : registry.getAllTests()) jaild::declare(const_cast<Catch::TestCase &>(test));
#else
    for (auto *test : registry.getAllInfos()) jaild::declare(*test);
#endif
    const char *arguments[] = {given[0], "--out", "/dev/null", "--order", "decl", nullptr};
    return __real_main(5, arguments);
}
