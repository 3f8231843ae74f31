// Works out from a footer's schema how the writer ordered each leaf's values for its statistics.
//
// pyarrow cannot tell us: it reads a logical type that it does not know, or has no Arrow type for, as plain numbers or
// bytes. Such a type may have another order or none, as geometries and intervals do.
#pragma once
#include "descriptors.cuh"
#include "thrift/reader.h"
#include "thrift/fields.h"

// Floats and decimals count as signed. Bools and strings count as unsigned.
ABI enum SortOrder { UNKNOWN_ORDER, SIGNED_ORDER, UNSIGNED_ORDER };

inline SortOrder order_of_physical_type(i64 type) {
  switch (type) {
    case INT32: case INT64: case FLOAT: case DOUBLE: return SIGNED_ORDER;
    case BOOLEAN: case BYTE_ARRAY: case FIXED_LEN_BYTE_ARRAY: return UNSIGNED_ORDER;
    default: return UNKNOWN_ORDER;
  }
}

inline SortOrder order_of_converted_type(i64 type) {
  using Type = spec::ConvertedType;
  switch (type) {
    case Type::DECIMAL: case Type::INT_8: case Type::INT_16: case Type::INT_32: case Type::INT_64:
    case Type::DATE: case Type::TIME_MILLIS: case Type::TIME_MICROS:
    case Type::TIMESTAMP_MILLIS: case Type::TIMESTAMP_MICROS: return SIGNED_ORDER;
    case Type::UINT_8: case Type::UINT_16: case Type::UINT_32: case Type::UINT_64:
    case Type::UTF8: case Type::ENUM: case Type::JSON: case Type::BSON: return UNSIGNED_ORDER;
    default: return UNKNOWN_ORDER;
  }
}

inline SortOrder read_order_of_logical_type(Thrift& in, int struct_type) {
  using Type = spec::LogicalType;
  SortOrder order = UNKNOWN_ORDER;
  in.structure(struct_type, [&](i64 id, int wire_type) {
    switch (id) {
      case Type::DECIMAL: case Type::DATE: case Type::TIME: case Type::TIMESTAMP: order = SIGNED_ORDER; return false;
      case Type::STRING: case Type::ENUM: case Type::JSON: case Type::BSON: case Type::UUID:
        order = UNSIGNED_ORDER;
        return false;
      case Type::INTEGER:
        in.structure(wire_type, [&](i64 id, int wire_type) {
          if (id == spec::IntType::isSigned) order = wire_type == Thrift::TRUE ? SIGNED_ORDER : UNSIGNED_ORDER;
          return false;
        });
        return true;
      default: return false;
    }
  });
  return order;
}

// Reads one SchemaElement. If it is a leaf, this appends its order.
inline void read_sort_order(Thrift& in, int struct_type, std::vector<SortOrder>& orders) {
  using Field = spec::SchemaElement;
  constexpr i64 ABSENT = -1;
  i64 physical = ABSENT, converted = ABSENT, logical_order = ABSENT, children = 0;
  in.structure(struct_type, [&](i64 id, int wire_type) {
    switch (id) {
      case Field::type: return in.read_into(physical, wire_type);
      case Field::num_children: return in.read_into(children, wire_type);
      case Field::converted_type: return in.read_into(converted, wire_type);
      case Field::logicalType: logical_order = read_order_of_logical_type(in, wire_type); return true;
      default: return false;
    }
  });
  if (children || physical == ABSENT) return;
  if (logical_order != ABSENT) orders.push_back(SortOrder(logical_order));
  else orders.push_back(converted == ABSENT ? order_of_physical_type(physical) : order_of_converted_type(converted));
}
