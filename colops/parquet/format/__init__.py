"""The file format: Thrift, footers, page headers, schemas, and the structs that describe chunks and pages."""
