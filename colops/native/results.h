// Hands Python tables whose sizes it cannot know beforehand (see `library.tables`).
#pragma once

// Gives room for one table, or null if there is none. It is called once for each, in order.
typedef void* (*Receiver)(i64 size);

template <class T> void give(Receiver receive, const std::vector<T>& table) {
  if (void* room = receive(table.size() * sizeof(T))) std::copy(table.begin(), table.end(), (T*)room);
}
