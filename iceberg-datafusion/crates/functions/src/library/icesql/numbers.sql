-- The remainder, with the sign of `dividend`.
mod(dividend: number, divisor: number) AS dividend % divisor;
-- The remainder that is not negative.
pmod(dividend: integer, divisor: integer) AS (dividend % divisor + greatest(divisor, divisor - divisor)) % divisor;
pmod(dividend: number, divisor: number) AS
    CASE WHEN dividend % divisor < 0 THEN (dividend % divisor + divisor) % divisor ELSE dividend % divisor END;
-- The quotient without its fraction. It is also written `dividend DIV divisor`.
div(dividend: integer, divisor: integer) AS CAST(dividend AS BIGINT) / divisor;
div(dividend: decimal, divisor: decimal) AS CAST((dividend - dividend % divisor) / divisor AS BIGINT);
-- -1, 0 or 1, by the sign of the number.
sign(number: double) AS signum(number);
-- The number with the other sign, or as it is.
negative(number: number) AS -number;
positive(number: number) AS number;
-- The number rounded up or down to so many places.
ceiling(number: number) AS ceil(number);
ceil | ceiling(number: number, places: int) AS round(kernel.round_to(number, places, 'ceiling'), places);
floor(number: number, places: int) AS round(kernel.round_to(number, places, 'floor'), places);
-- The number rounded to so many places, with a half going to the even digit.
bround | round_even(number: decimal, places: int = 0) AS round(kernel.round_to(number, places, 'half_even'), places);
bround | round_even(number: number, places: int = 0) AS kernel.round_to(number, places, 'half_even');
rint(number: double) AS kernel.rint(number);
-- The number without its fraction.
truncate(number: number) AS trunc(number);
-- Which of `count` equal buckets between `low` and `high` has the value, from 1. Outside them it is 0 or `count + 1`.
width_bucket(value: double, low: double, high: double, count: bigint) AS
    CAST(kernel.width_bucket(if(isinf(value), signum(value) * 1.7976931348623157e308, value), low, high, count) AS BIGINT);
-- Euler's number.
e() AS exp(1e0);
-- `exp(x) - 1` and `ln(1 + x)`, exact near 0.
expm1(x: double) AS kernel.expm1(x);
log1p(x: double) AS kernel.log1p(x);
-- The length of the hypotenuse.
hypot(x: double, y: double) AS kernel.hypot(x, y);
-- The secant and the cosecant.
sec(x: double) AS 1e0 / cos(x);
csc(x: double) AS 1e0 / sin(x);
-- Whether a float is finite, infinite or NaN.
is_nan(x: double) AS isnan(x);
isinf | is_infinite(x: double) AS abs(x) = CAST('inf' AS DOUBLE);
isfinite | is_finite(x: double) AS abs(x) < CAST('inf' AS DOUBLE);
-- An integer in binary digits, and digits in another base.
bin(number: bigint) AS kernel.bin(number);
conv(digits: text, from_base: bigint, to_base: bigint) AS kernel.conv(digits, from_base, to_base);
-- How many bits are set, and the bit at a position from 0.
bit_count(number: integer|boolean) AS kernel.bit_count(number);
bit_get | getbit(number: integer, position: int) AS kernel.bit_get(number, position);
-- The bits moved left or right. The operator `~` flips them.
shiftleft(number: integer, bits: int) AS kernel.shiftleft(number, bits);
shiftright(number: integer, bits: int) AS kernel.shiftright(number, bits);
shiftrightunsigned(number: integer, bits: int) AS kernel.shiftrightunsigned(number, bits);
bitwise_not | "~"(number: integer) AS number ^ CAST(-1 AS TINYINT);
-- As the operator, but NULL in place of an overflow.
try_add(x: integer, y: integer) AS kernel.exact_add(x, y, true);
try_add(x: decimal, y: decimal) AS kernel.exact_add(x, y, true);
try_add(x: double, y: double) AS x + y;
try_add(time: date|timestamp, step: integer|interval) AS time + step;
try_subtract(x: integer, y: integer) AS kernel.exact_subtract(x, y, true);
try_subtract(x: decimal, y: decimal) AS kernel.exact_subtract(x, y, true);
try_subtract(x: double, y: double) AS x - y;
try_subtract(time: date|timestamp, step: integer|interval) AS time - step;
try_multiply(x: integer, y: integer) AS kernel.exact_multiply(x, y, true);
try_multiply(x: decimal, y: decimal) AS kernel.exact_multiply(x, y, true);
try_multiply(x: double, y: double) AS x * y;
-- The quotient with its fraction, or the remainder. NULL if the divisor is 0.
try_divide(dividend: integer, divisor: integer) AS CAST(dividend AS DOUBLE) / nullif(divisor, 0);
try_divide(dividend: decimal, divisor: decimal) AS kernel.exact_divide(dividend, divisor, true);
try_divide(dividend: double, divisor: double) AS dividend / nullif(divisor, 0e0);
try_mod(dividend: number, divisor: number) AS dividend % nullif(divisor, 0);
-- A SHA-1 or SHA-2 digest in hexadecimal. `bits` is 224, 256, 384 or 512.
sha1 | sha(bytes: binary) AS kernel.sha1(bytes);
sha2(bytes: binary, bits: int) AS kernel.sha2(bytes, bits);
-- The CRC-32 checksum.
crc32(bytes: binary) AS kernel.crc32(bytes);
-- Spark's hash of the values, in 32 or 64 bits. It depends on their types.
hash(value, values...) AS kernel.murmur3(value, values);
xxhash64(value, values...) AS kernel.xxhash64(value, values);
