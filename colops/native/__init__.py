"""The C++ side: shared headers, the host library, and the structs that both languages see."""
