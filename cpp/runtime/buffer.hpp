// Memory aligned to cache lines.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>

namespace ibfast {

inline constexpr std::size_t cache_line = 64;

// A zero-filled array of a trivial type.
template <class T> class Buffer {
  public:
    Buffer() = default;
    explicit Buffer(std::size_t size)
        : data_(static_cast<T*>(::operator new(size * sizeof(T), std::align_val_t(cache_line)))),
          size_(size) {
        std::memset(static_cast<void*>(data_.get()), 0, size * sizeof(T));
    }

    // Grows to at least this size, which loses its contents.
    void fit(std::size_t size) {
        if (size_ < size) {
            *this = Buffer(size);
        }
    }

    [[nodiscard]] T* data() const { return data_.get(); }
    [[nodiscard]] std::size_t size() const { return size_; }
    T& operator[](std::size_t i) const { return data_.get()[i]; }

  private:
    struct Free {
        void operator()(T* data) const { ::operator delete(data, std::align_val_t(cache_line)); }
    };
    std::unique_ptr<T, Free> data_;
    std::size_t size_ = 0;
};

} // namespace ibfast
