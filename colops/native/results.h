// Hands Python tables whose sizes it cannot know beforehand (see `library.tables`).
#pragma once

// Copies one table. It is called once for each, in order.
typedef void (*Receiver)(const void* bytes, i64 size);

template <class T> void give(Receiver receive, const std::vector<T>& table) {
  receive(table.data(), table.size() * sizeof(T));
}
