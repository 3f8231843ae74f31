"""Operations that find rows by the values of their keys."""
