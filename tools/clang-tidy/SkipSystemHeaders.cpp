//===- SkipSystemHeaders.cpp - Keeps clang-tidy to the project's code -----===//
//
// clang-tidy reports nothing in system headers, but its checks of names and its
// map of parents walk them all the same. For MLIR's, that means loading all of
// the precompiled header, which is most of the time that a file takes. The same
// goes for what TableGen generates. This plugin runs before the checks, and
// narrows what they walk.
//
//===----------------------------------------------------------------------===//

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

static bool isOwn(const SourceManager &sources, SourceLocation location) {
  return !sources.isInSystemHeader(location) &&
         !sources.getFilename(sources.getExpansionLoc(location))
              .ends_with(".inc");
}

namespace {
struct Narrower : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> own;
    // This leaves out the precompiled header, which has only system headers.
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (isOwn(context.getSourceManager(), decl->getLocation()))
        own.push_back(decl);
    context.setTraversalScope(own);
  }
};

struct SkipSystemHeaders : PluginASTAction {
  ActionType getActionType() override { return AddBeforeMainAction; }

  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }

  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<Narrower>();
  }
};
} // namespace

// NOLINTBEGIN(bugprone-throwing-static-initialization)
static const FrontendPluginRegistry::Add<SkipSystemHeaders>
    registration("skip-system-headers", "Walks only the project's code");
// NOLINTEND(bugprone-throwing-static-initialization)
