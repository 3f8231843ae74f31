<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <!-- Ranges of bits that share a word of a new bitmap each clear and set their own part, which counts as a read. -->
  <record>
    <kind>Initcheck</kind>
    <what>
      <text>Uninitialized __global__ memory read of size 4 bytes</text>
      <size>4</size>
    </what>
    <where>
      <func>atomic_and.*</func>
    </where>
  </record>
</ComputeSanitizerOutput>
