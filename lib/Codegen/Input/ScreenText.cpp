//===- ScreenText.cpp - Applies the limits to MLIR text -------------------===//
//
// An alias counts as the text that it stands for, since a few short lines can
// describe a type that is too deep to walk and too long to print:
//
//   !t1 = tuple<!t0, !t0>
//   !t2 = tuple<!t1, !t1>
//
//===----------------------------------------------------------------------===//

#include "Input/Screen.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using llvm::formatv;
using llvm::StringRef;

std::string tenon::describeExcess(Limit limit) {
  switch (limit) {
  case Limit::Bytes:
    return formatv("the program is larger than {0} MiB; pass large constants "
                   "as arguments",
                   limits::programBytes >> 20);
  case Limit::ExpandedBytes:
    return formatv("the program is larger than {0} MiB with its aliases "
                   "written out",
                   limits::programBytes >> 20);
  case Limit::Ops:
    return formatv("the program has more than {0} ops", limits::ops);
  case Limit::Nesting:
    return formatv("the program nests more than {0} levels deep",
                   limits::nesting);
  case Limit::WordLength:
    return formatv("a name, number or shape is longer than {0} characters",
                   limits::wordLength);
  case Limit::IntegerBits:
    return formatv("an integer type is wider than {0} bits",
                   limits::integerBits);
  }
  llvm_unreachable("unknown limit");
}

//===----------------------------------------------------------------------===//
// Tokens
//===----------------------------------------------------------------------===//

static bool isWordCharacter(char letter) {
  return llvm::isAlnum(letter) || letter == '_' || letter == '$' ||
         letter == '.';
}

/// Of the string, word, arrow or other character that `text` starts with.
static size_t getTokenLength(StringRef text) {
  size_t length = 1;
  auto extend = [&](auto continues) {
    while (length < text.size() && continues(text[length]))
      ++length;
  };
  if (text.front() == '"') {
    while (length < text.size() && text[length] != '"')
      length += text[length] == '\\' ? 2 : 1;
    return length + 1;
  }
  if (isWordCharacter(text.front()) || text.front() == '@')
    extend(isWordCharacter);
  else if (llvm::is_contained({'#', '!', '%', '^'}, text.front()))
    extend([](char next) { return isWordCharacter(next) || next == '-'; });
  return text.starts_with("->") ? 2 : length;
}

/// The next token, which is empty at the end.
static StringRef consumeToken(StringRef &text) {
  while (!text.empty()) {
    if (text.starts_with("//")) {
      text = text.substr(text.find_first_of("\n\r"));
    } else if (llvm::isSpace(text.front()) || text.front() == '\0') {
      text = text.drop_front();
    } else {
      StringRef token = text.take_front(getTokenLength(text));
      text = text.drop_front(token.size());
      return token;
    }
  }
  return text;
}

/// "i99999" or "4xui99999".
static bool isTooWide(StringRef word) {
  StringRef stem = word.rtrim("0123456789");
  StringRef digits = word.drop_front(stem.size());
  uint64_t bits = 0;
  if (!stem.consume_back("i") || !llvm::isAlnum(word.front()) ||
      digits.getAsInteger(10, bits))
    return false;
  stem = stem.rtrim("su");
  return bits > limits::integerBits && (stem.empty() || stem.ends_with("x"));
}

//===----------------------------------------------------------------------===//
// Mistakes on which MLIR 22's parsers crash
//===----------------------------------------------------------------------===//

static bool consumeIf(StringRef &text, StringRef token) {
  StringRef rest = text;
  if (consumeToken(rest) != token)
    return false;
  text = rest;
  return true;
}

static bool consumeInteger(StringRef &text) {
  consumeIf(text, "-");
  StringRef digits = consumeToken(text);
  unsigned radix = digits.consume_front("0x") ? 16 : 10;
  int64_t number = 0;
  return !digits.getAsInteger(radix, number);
}

static bool consumeString(StringRef &text) {
  return consumeToken(text).starts_with("\"");
}

static bool startsWithList(StringRef text, bool consumeEntry(StringRef &)) {
  if (!consumeIf(text, "["))
    return false;
  if (consumeIf(text, "]"))
    return true;
  do {
    if (!consumeEntry(text))
      return false;
  } while (consumeIf(text, ","));
  return consumeIf(text, "]");
}

namespace {
class MistakeScreen {
public:
  /// What is wrong with `key = value...` in linalg's custom syntax, if
  /// anything.
  StringRef take(StringRef previous, StringRef key, StringRef value);

private:
  llvm::StringSet<> stringLists; ///< The aliases that stand for one.
};
} // namespace

StringRef MistakeScreen::take(StringRef previous, StringRef key,
                              StringRef value) {
  bool isAttribute = previous == "{" || previous == ",";
  if (!isAttribute && (key == "dimensions" || key == "permutation") &&
      !startsWithList(value, consumeInteger))
    return "expected a list of integers";

  bool isStringList = startsWithList(value, consumeString) ||
                      stringLists.contains(consumeToken(value));
  if (key == "iterator_types" && !isStringList)
    return "expected a list of strings";
  if (key.starts_with("#") && isStringList)
    stringLists.insert(key);
  return "";
}

//===----------------------------------------------------------------------===//
// Limits
//===----------------------------------------------------------------------===//

namespace {
class TextScreen {
public:
  /// Takes `token`, which `next` follows, and `afterNext` that.
  std::optional<Limit> take(StringRef token, StringRef next,
                            StringRef afterNext);

private:
  struct Extent {
    size_t bytes = 0, depth = 0;
  };

  void trackAliases(StringRef token, StringRef next);
  void trackNesting(StringRef token, StringRef next);

  std::string closers; ///< Of the open brackets.
  /// Of the current affine expression, for each of which its parser recurses.
  size_t operators = 0;
  size_t ops = 0;

  llvm::StringMap<Extent> aliases;
  StringRef alias; ///< The one being defined, if any.
  Extent ofAlias, ofBody;
};
} // namespace

/// Nothing marks the end of a definition. But it holds neither a value nor
/// itself, and to count the start of what follows it does no harm.
void TextScreen::trackAliases(StringRef token, StringRef next) {
  bool defines = closers.empty() && next == "=" &&
                 (token.front() == '#' || token.front() == '!');
  if (!defines && token != alias && token.front() != '%')
    return;
  if (!alias.empty())
    aliases[alias] = std::exchange(ofAlias, {});
  alias = defines ? token : "";
}

void TextScreen::trackNesting(StringRef token, StringRef next) {
  if (size_t kind = StringRef("([{<").find(token.front());
      kind != StringRef::npos && next != "=")
    closers.push_back(")]}>"[kind]);
  else if (!closers.empty() && token.front() == closers.back())
    closers.pop_back();
  else if (token == "," || token == ":" || token == "=")
    operators = 0;
  else if (token == "+" || token == "-" || token == "*" ||
           token.ends_with("floordiv") || token.ends_with("ceildiv") ||
           token.ends_with("mod"))
    ++operators;
}

/// As in `arith.addf %a` or `"arith.addf"(%a`. Only a count near the limit has
/// to be exact.
static bool startsOp(StringRef token, StringRef next, StringRef afterNext) {
  if (token.front() == '"')
    return next == "(" && (afterNext == ")" || afterNext.starts_with("%"));
  return llvm::isAlpha(token.front()) && next != "=" &&
         (token.contains('.') ||
          llvm::is_contained({"call", "module", "return"}, token));
}

std::optional<Limit> TextScreen::take(StringRef token, StringRef next,
                                      StringRef afterNext) {
  trackAliases(token, next);
  trackNesting(token, next);
  Extent own = {token.size(), 0};
  if (token.front() == '#' || token.front() == '!')
    if (auto known = aliases.find(token); known != aliases.end())
      own = known->second;
  Extent &total = alias.empty() ? ofBody : ofAlias;
  total.bytes += own.bytes;
  total.depth = std::max(total.depth, closers.size() + operators + own.depth);
  ops += startsOp(token, next, afterNext);

  if (total.bytes > limits::programBytes)
    return Limit::ExpandedBytes;
  if (total.depth > limits::nesting)
    return Limit::Nesting;
  if (ops > limits::ops)
    return Limit::Ops;
  if (token.front() != '"' && token.size() > limits::wordLength)
    return Limit::WordLength;
  if (token.size() > 4 && isTooWide(token))
    return Limit::IntegerBits;
  return std::nullopt;
}

llvm::Error tenon::screenText(StringRef text, StringRef name) {
  TextScreen screen;
  MistakeScreen mistakes;
  StringRef rest = text;
  StringRef previous, token = consumeToken(rest), next = consumeToken(rest);
  bool isGeneric = false; // Of the last op.
  auto refuse = [&](ErrorKind kind, StringRef why) {
    StringRef before = text.take_front(token.begin() - text.begin());
    return makeError(kind,
                     formatv("{0}:{1}:{2}: {3}", name, before.count('\n') + 1,
                             before.size() - before.rfind('\n'), why));
  };
  while (!token.empty()) {
    StringRef afterNext = consumeToken(rest);
    if (std::optional<Limit> limit = screen.take(token, next, afterNext))
      return refuse(ErrorKind::Unsupported, describeExcess(*limit));
    if (startsOp(token, next, afterNext))
      isGeneric = token.front() == '"';
    if (next == "=" && !isGeneric)
      if (StringRef mistake = mistakes.take(
              previous, token, text.substr(next.end() - text.begin()));
          !mistake.empty())
        return refuse(ErrorKind::InvalidProgram, mistake);
    previous = std::exchange(token, std::exchange(next, afterNext));
  }
  return llvm::Error::success();
}
