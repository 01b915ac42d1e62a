// Times MLIR on a workload. Each line of output is a key and a value.
//
//   mlir_harness pdl|pdl-once|applicator|native RULES GRAPH REPEATS [LISTING]
//   mlir_harness compile RULES REPEATS
//   mlir_harness memory GRAPH
//
// The graph's ops have no folders, traits or verifiers, so the driver only matches and rewrites.
#include "measure.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/PDL/IR/PDLOps.h>
#include <mlir/Dialect/PDLInterp/IR/PDLInterp.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Rewrite/PatternApplicator.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include <fstream>

using namespace mlir;

namespace {

struct Context : MLIRContext {
    Context() : MLIRContext(Threading::DISABLED) {
        allowUnregisteredDialects();
        loadDialect<func::FuncDialect, pdl::PDLDialect, pdl_interp::PDLInterpDialect>();
    }

    OwningOpRef<ModuleOp> parse(const char *path) {
        auto module = parseSourceFile<ModuleOp>(path, ParserConfig(this));
        if (!module)
            die("cannot parse", path);
        return module;
    }
};

// Op by op, since cloning a whole region puts operands out of line, where they are slower to read.
OwningOpRef<func::FuncOp> copy_function(ModuleOp module) {
    auto original = cast<func::FuncOp>(module.getBody()->front());
    auto copy = func::FuncOp::create(original.getLoc(), "copy", original.getFunctionType());
    Block *block = copy.addEntryBlock();
    IRMapping mapping;
    mapping.map(original.getArguments(), block->getArguments());
    for (Operation &op : original.front())
        block->push_back(op.clone(mapping));
    return copy;
}

// A pattern as C++ code tests it: by op name, attribute and defining op, one rule after another.
// It is built from the PDL, since compiling a class for each of 1,000 rules takes minutes.
class NativePattern : public RewritePattern {
  public:
    NativePattern(pdl::OperationOp root, pdl::OperationOp made)
        : RewritePattern(*root.getOpName(), 1, root.getContext()),
          replacement(*made.getOpName(), root.getContext()) {
        tree = tree_of(root);
        for (Value operand : made.getOperandValues())
            arguments.push_back(variable_of(operand));
    }

    LogicalResult matchAndRewrite(Operation *root, PatternRewriter &rewriter) const override {
        Match match;
        if (!matches(tree, root, match))
            return failure();
        OperationState state(root->getLoc(), replacement);
        for (size_t argument : arguments)
            state.addOperands(match.values[argument]);
        state.addTypes(root->getResultTypes());
        rewriter.replaceOp(root, rewriter.create(state));
        for (Operation *inner : llvm::drop_begin(match.ops))
            rewriter.eraseOp(inner);
        return success();
    }

  private:
    struct Tree {
        std::optional<OperationName> name; // absent for a variable
        size_t variable = 0;
        std::vector<Tree> operands;
        std::vector<NamedAttribute> attributes;
    };

    struct Match {
        SmallVector<Operation *, 16> ops;
        SmallVector<Value, 16> values; // variables are numbered in the order they are met
    };

    size_t variable_of(Value value) {
        if (!llvm::is_contained(variables, value))
            variables.push_back(value);
        return static_cast<size_t>(llvm::find(variables, value) - variables.begin());
    }

    Tree tree_of(pdl::OperationOp op) {
        Tree made{OperationName(*op.getOpName(), getContext()), 0, {}, {}};
        for (auto [name, value] : llvm::zip(op.getAttributeValueNames(), op.getAttributeValues()))
            made.attributes.emplace_back(cast<StringAttr>(name),
                                         value.getDefiningOp<pdl::AttributeOp>().getValueAttr());
        for (Value operand : op.getOperandValues()) {
            auto result = operand.getDefiningOp<pdl::ResultOp>();
            made.operands.push_back(
                result ? tree_of(result.getParent().getDefiningOp<pdl::OperationOp>())
                       : Tree{std::nullopt, variable_of(operand), {}, {}});
        }
        return made;
    }

    static bool matches(const Tree &wanted, Operation *op, Match &match) {
        if (!op || op->getName() != wanted.name || op->getNumOperands() != wanted.operands.size())
            return false;
        for (NamedAttribute attribute : wanted.attributes)
            if (op->getAttr(attribute.getName()) != attribute.getValue())
                return false;
        match.ops.push_back(op);
        for (auto [operand, value] : llvm::zip(wanted.operands, op->getOperands())) {
            if (!operand.name && operand.variable == match.values.size())
                match.values.push_back(value);
            if (operand.name ? !matches(operand, value.getDefiningOp(), match)
                             : match.values[operand.variable] != value)
                return false;
        }
        return true;
    }

    OperationName replacement;
    Tree tree;
    std::vector<Value> variables;
    std::vector<size_t> arguments;
};

FrozenRewritePatternSet compile_pdl(Context &context, const char *path) {
    return RewritePatternSet(PDLPatternModule(context.parse(path)));
}

FrozenRewritePatternSet compile_native(Context &context, const char *path) {
    RewritePatternSet patterns(&context);
    auto module = context.parse(path);
    for (auto pattern : module->getOps<pdl::PatternOp>()) {
        pdl::RewriteOp rewrite = pattern.getRewriter();
        patterns.add<NativePattern>(rewrite.getRoot().getDefiningOp<pdl::OperationOp>(),
                                    *rewrite.getBodyRegion().getOps<pdl::OperationOp>().begin());
    }
    return patterns;
}

void apply_without_driver(Region &body, const FrozenRewritePatternSet &patterns) {
    struct Rewriter : PatternRewriter {
        explicit Rewriter(MLIRContext *context) : PatternRewriter(context) {
        }
    } rewriter(body.getContext());
    PatternApplicator applicator(patterns);
    applicator.applyDefaultCostModel();
    for (Operation &op : llvm::make_early_inc_range(body.front()))
        (void)applicator.matchAndRewrite(&op, rewriter);
}

void apply_greedily(Region &body, const FrozenRewritePatternSet &patterns, bool once) {
    GreedyRewriteConfig config;
    config.enableRegionSimplification = GreedySimplifyRegionLevel::Disabled;
    if (once)
        config.maxIterations = 1;
    if (failed(applyPatternsAndFoldGreedily(body, patterns, config)) && !once)
        die("greedy driver", "the rules did not settle");
}

// Each call on a line: its op, and the positions in the graph of the nodes that it reads.
void write_listing(Block &block, const char *path) {
    std::ofstream out(path);
    DenseMap<Value, size_t> positions;
    for (Value input : block.getArguments())
        positions.try_emplace(input, positions.size());
    for (Operation &op : block.without_terminator()) {
        out << op.getName().getStringRef().str();
        for (Value operand : op.getOperands())
            out << ' ' << positions.lookup(operand);
        out << '\n';
        positions.try_emplace(op.getResult(0), positions.size());
    }
    if (!out.flush())
        die("cannot write", path);
}

void time_rewriting(StringRef mode, const char *rules, const char *graph, long repeats,
                    const char *listing) {
    Context context;
    auto patterns = mode == "native" ? compile_native(context, rules) : compile_pdl(context, rules);
    auto original = context.parse(graph);
    for (long repeat = 0; repeat < repeats; repeat++) {
        auto copy = copy_function(*original);
        Region &body = copy->getBody();
        double start = thread_seconds();
        if (mode == "applicator")
            apply_without_driver(body, patterns);
        else
            apply_greedily(body, patterns, mode == "pdl-once");
        printf("seconds %.9f\n", thread_seconds() - start);
        if (listing && repeat == 0)
            write_listing(body.front(), listing);
    }
}

void time_compiling(const char *rules, long repeats) {
    for (long repeat = 0; repeat < repeats; repeat++) {
        Context context;
        double start = thread_seconds();
        auto patterns = compile_pdl(context, rules);
        printf("seconds %.9f\n", thread_seconds() - start);
    }
}

void measure_memory(const char *graph) {
    Context context;
    auto original = context.parse(graph);
    std::vector<OwningOpRef<func::FuncOp>> copies;
    double before = 0;
    for (int copy = 0; copy < UNCOUNTED_COPIES + COUNTED_COPIES; copy++) {
        if (copy == UNCOUNTED_COPIES)
            before = resident_bytes();
        copies.push_back(copy_function(*original));
    }
    printf("bytes %.0f\n", (resident_bytes() - before) / COUNTED_COPIES);
}

} // namespace

int main(int count, char **words) {
    StringRef mode = count > 1 ? words[1] : "";
    bool rewrites = mode == "pdl" || mode == "pdl-once" || mode == "applicator" || mode == "native";
    if (rewrites && (count == 5 || count == 6))
        time_rewriting(mode, words[2], words[3], strtol(words[4], nullptr, 10), words[5]);
    else if (mode == "compile" && count == 4)
        time_compiling(words[2], strtol(words[3], nullptr, 10));
    else if (mode == "memory" && count == 3)
        measure_memory(words[2]);
    else
        die("usage", "mlir_harness pdl|pdl-once|applicator|native|compile|memory ARGUMENT...");
    return 0;
}
