#include "fft/signal_fft.hpp"

#include "fft/across_signals.hpp"
#include "fft/within_signal.hpp"
#include "runtime/recent.hpp"

namespace ibfast::fft {
namespace {

// Calls body(a null pointer to the class of plan for this layout).
template <class T, bool Real, class Body> auto with_class(const Layout& layout, Body body) {
    if (layout.across_signals) {
        return body(static_cast<AcrossSignals<T, Real>*>(nullptr));
    }
    return layout.one_dimensional ? body(static_cast<WithinSignal<T, Real, true>*>(nullptr))
                                  : body(static_cast<WithinSignal<T, Real, false>*>(nullptr));
}

} // namespace

template <class T> double cost(const Layout& layout) {
    const auto of = [&]<class Plan>(Plan*) { return Plan::cost(layout); };
    return layout.complex ? with_class<T, false>(layout, of) : with_class<T, true>(layout, of);
}

template <class T> std::shared_ptr<const SignalFft<T>> plan(const Layout& layout) {
    using Shared = std::shared_ptr<const SignalFft<T>>;
    const auto make = [&]<class Plan>(Plan*) -> Shared { return std::make_shared<Plan>(layout); };
    // One cache per thread needs no lock, so a fork cannot leave one held.
    thread_local Recent<Layout, Shared> cache(32, std::size_t{64} << 20);
    return cache.get(layout, 2 * layout.size() * sizeof(T), [&] {
        return layout.complex ? with_class<T, false>(layout, make)
                              : with_class<T, true>(layout, make);
    });
}

template double cost<float>(const Layout&);
template double cost<double>(const Layout&);
template std::shared_ptr<const SignalFft<float>> plan(const Layout&);
template std::shared_ptr<const SignalFft<double>> plan(const Layout&);

} // namespace ibfast::fft
