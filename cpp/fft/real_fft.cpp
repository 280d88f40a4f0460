#include "fft/real_fft.hpp"

#include "fft/across_signals.hpp"
#include "fft/within_signal.hpp"
#include "runtime/recent.hpp"

namespace ibfast::fft {

template <class T> double cost(const Layout& layout) {
    if (layout.across_signals) {
        return AcrossSignals<T>::cost(layout);
    }
    return layout.one_dimensional ? WithinSignal<T, true>::cost(layout)
                                  : WithinSignal<T, false>::cost(layout);
}

template <class T> std::shared_ptr<const RealFft<T>> plan(const Layout& layout) {
    using Plan = std::shared_ptr<const RealFft<T>>;
    // One cache per thread needs no lock, so a fork cannot leave one held.
    thread_local Recent<Layout, Plan> cache(32, std::size_t{64} << 20);
    return cache.get(layout, 2 * layout.rows * layout.columns * sizeof(T), [&]() -> Plan {
        if (layout.across_signals) {
            return std::make_shared<AcrossSignals<T>>(layout);
        }
        if (layout.one_dimensional) {
            return std::make_shared<WithinSignal<T, true>>(layout);
        }
        return std::make_shared<WithinSignal<T, false>>(layout);
    });
}

template double cost<float>(const Layout&);
template double cost<double>(const Layout&);
template std::shared_ptr<const RealFft<float>> plan(const Layout&);
template std::shared_ptr<const RealFft<double>> plan(const Layout&);

} // namespace ibfast::fft
