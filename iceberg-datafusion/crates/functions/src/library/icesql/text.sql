-- The characters of a text, the bytes of a binary value, or the elements of a list.
len(text: text) AS length(text);
len | length | char_length | character_length | octet_length(bytes: binary) AS kernel.count_bytes(bytes);
len | length(list: list) AS size(list);
-- The text in lower or upper case.
lcase(text: text) AS lower(text);
ucase(text: text) AS upper(text);
-- Whether the text ends or starts with `part`.
startswith(text: text, part: text) AS starts_with(text, part);
endswith(text: text, part: text) AS ends_with(text, part);
-- Where `part` first is, from position `start` on, or else 0.
locate | position(part: text, text: text, start: bigint = 1) AS kernel.locate(part, text, start);
-- The character of a code point, and the code point of the first character.
char(code: bigint) AS chr(code);
unicode | ord | codepoint(text: text) AS ascii(text);
-- So many spaces.
space(count: bigint) AS repeat(' ', count);
-- The parts between a separator, which is plain text. With a `limit`, the last part has the rest.
split | string_split | str_split(text: text, separator: text, limit: bigint = 0) AS kernel.split_text(text, separator, limit);
-- The parts between the matches of a regular expression.
regexp_split | regexp_split_to_array | string_split_regex(text: text, pattern: text) AS kernel.split_at_matches(text, pattern, 0);
-- Whether a regular expression matches a part of the text. It is also written `text RLIKE pattern`.
rlike | regexp(text: text, pattern: text) AS kernel.has_match(text, pattern);
-- Whether a regular expression matches all of the text.
regexp_full_match(text: text, pattern: text) AS kernel.has_match(text, '^(?:' || pattern || ')$');
-- The first match, or one of its groups. The text is empty if there is none.
regexp_extract(text: text, pattern: text, group: bigint = 0) AS kernel.match_or_empty(text, pattern, group);
-- Each match, or one of its groups.
regexp_extract_all(text: text, pattern: text, group: bigint = 0) AS kernel.all_matches(text, pattern, group);
-- The first match, or NULL.
regexp_substr(text: text, pattern: text) AS kernel.first_match(text, pattern, 0);
-- The operators `LIKE` and `ILIKE`.
like(text: text, pattern: text) AS text LIKE pattern;
ilike(text: text, pattern: text) AS text ILIKE pattern;
-- The values in a pattern of Java's, such as `'%s: %05.2f'`.
format_string(pattern: text, values...) AS kernel.format_string(pattern, values);
-- As `format_string`, but NULL if a value is.
printf(pattern: text, values...) AS kernel.unless_null(kernel.format_string(pattern, values), values);
-- The number with commas between thousands, rounded to so many places.
format_number(number: number, places: int) AS kernel.format_number(CAST(number AS STRING), places);
-- Hides letters and digits behind `X`, `x` and `n`, or the given characters. NULL keeps a kind of character.
mask(text: text, upper: text = 'X', lower: text = 'x', digit: text = 'n', other: text = NULL) AS
    kernel.mask(text, coalesce(upper, ''), coalesce(lower, ''), coalesce(digit, ''), coalesce(other, ''));
-- The Soundex code of a name.
soundex(text: text) AS kernel.soundex(text);
-- Whether digits have a valid Luhn checksum, as the number of a card does.
luhn_check(digits: text) AS kernel.luhn_check(digits);
-- `hex` writes a value in upper-case hexadecimal, and the others read such text as bytes.
hex(value: text|integer) AS kernel.hex(value);
hex(value: binary|binary) AS kernel.hex(CAST(value AS BINARY));
unhex | from_hex(text: text) AS kernel.unhex(text);
-- Writes bytes in Base64, or reads such text as bytes.
base64 | to_base64(bytes: binary) AS encode(bytes, 'base64pad');
unbase64 | from_base64(text: text) AS decode(kernel.replace_matches(text, '[\s=]', ''), 'base64');
-- Text as UTF-8, and back.
to_utf8(text: text) AS kernel.encode_text(text, 'utf-8');
from_utf8(bytes: binary) AS kernel.decode_text(bytes, 'utf-8');
-- A part of a URL: `'HOST'`, `'PATH'`, `'QUERY'`, `'REF'`, `'PROTOCOL'`, `'FILE'`, `'AUTHORITY'` or `'USERINFO'`, or one key of its query.
parse_url(url: text, part: text, key: text...) AS kernel.parse_url(url, part, key);
try_parse_url(url: text, part: text, key: text...) AS kernel.try_parse_url(url, part, key);
url_extract_host(url: text) AS try_parse_url(url, 'HOST');
url_extract_path(url: text) AS url_decode(replace(try_parse_url(url, 'PATH'), '+', '%2B'));
url_extract_parameter(url: text, key: text) AS url_decode(try_parse_url(url, 'QUERY', key));
-- Text as it stands in a URL's query, and back.
url_encode(text: text) AS kernel.url_encode(text);
url_decode(text: text) AS kernel.url_decode(text);
try_url_decode(text: text) AS kernel.try_url_decode(text);
-- A random UUID, as text.
gen_random_uuid() AS uuid();
