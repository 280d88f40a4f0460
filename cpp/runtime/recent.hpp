// A small cache of the most recently used values. Not shared between threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace ibfast {

template <class Key, class Value> class Recent {
  public:
    // Keeps at most `entries` values and, apart from the newest, at most `bytes` of them.
    Recent(std::size_t entries, std::size_t bytes) : most_entries_(entries), most_bytes_(bytes) {}

    // The value for `key`, from make() if it is not there. It is taken to hold `bytes` of memory.
    template <class Make> Value get(const Key& key, std::size_t bytes, Make make) {
        const auto found = std::find_if(entries_.begin(), entries_.end(),
                                        [&](const Entry& entry) { return entry.key == key; });
        if (found != entries_.end()) {
            std::rotate(entries_.begin(), found, found + 1);
            return entries_.front().value;
        }
        entries_.insert(entries_.begin(), Entry{key, make(), bytes});
        bytes_ += bytes;
        while (entries_.size() > most_entries_ || bytes_ - bytes > most_bytes_) {
            bytes_ -= entries_.back().bytes;
            entries_.pop_back();
        }
        return entries_.front().value;
    }

  private:
    struct Entry {
        Key key;
        Value value;
        std::size_t bytes;
    };
    std::vector<Entry> entries_;
    std::size_t most_entries_, most_bytes_, bytes_ = 0;
};

} // namespace ibfast
