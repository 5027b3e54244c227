package runtime_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib"
)

// domain is a set of classes of script values.
type domain uint32

// The classes. No probe is a small positive integer, so the domain of a count is empty.
const (
	zero domain = 1 << iota
	negative
	fraction // positive, and not an integer
	huge     // positive and finite, and above every size limit
	infinite
	notANumber
	boolean
	anyString
	emptyArray
	finiteVector
	infiniteVector
	nanVector
	mask
	matrixMask
	finiteMatrix
	nonFiniteMatrix
	mixedList
	matrixStack
	anyTable
	distribution
	scriptModel
	inverseProblem
	analysisResult
	noiseModel
	builtinFunction

	positive      = fraction | huge
	finiteNumber  = zero | negative | positive
	finiteValues  = finiteNumber | finiteVector | mask // a mask is a vector of 0 and 1
	bounds        = finiteValues | infinite | infiniteVector
	anyVector     = bounds | notANumber | nanVector | emptyArray // a number is a vector of length 1
	anyArray      = anyVector | boolean | matrixMask | finiteMatrix | nonFiniteMatrix
	dataSet       = finiteValues | finiteMatrix | anyTable
	modelOrMatrix = scriptModel | finiteMatrix
	names         = anyString | emptyArray
	anyValue      = ^domain(0)
)

// probe is an expression and the class of its value.
type probe struct {
	code  string
	class domain
}

const probeSetup = `
model aModel(wrong; other) = sqrt(wrong) * other
aStack = jacobian(eye(2), eye(2))
aTable = table(wrong=[1, nan], label=["a", "b"])
aNormal = normal(0, sd=1)
aJoint = joint(wrong=uniform(0, 1), still=unknown(1))
aProblem = problem([[1]], aNormal, noise=1)
aResult = hadamard(aProblem)
`

// listProbes returns a value of every class, and the edge cases of each. The variables are those of probeSetup.
func listProbes() []probe {
	return []probe{
		{"0", zero}, {"-1", negative}, {"2.5", fraction}, {"1e300", huge}, {"inf", infinite}, {"[inf]", infinite}, {"nan", notANumber},
		{"true", boolean}, {`""`, anyString}, {`"x"`, anyString}, {"[]", emptyArray}, {"eye(2)[0:0]", emptyArray},
		{"[1, 2, 3, 4, 5, 6, 7]", finiteVector}, {"[1, inf]", infiniteVector}, {"[nan, 1]", nanVector},
		{"[true, false]", mask}, {"eye(2) > 0", matrixMask},
		{"[[1, 2]]", finiteMatrix}, {"zeros(2, 2)", finiteMatrix}, {"[[nan, 1], [1, inf]]", nonFiniteMatrix},
		{`["a", 1]`, mixedList}, {"aStack", matrixStack}, {"aTable", anyTable}, {"aTable[0:0]", anyTable},
		{"aNormal", distribution}, {"aJoint", distribution}, {"aModel", scriptModel}, {"aProblem", inverseProblem},
		{"aResult", analysisResult}, {"proportional(1)", noiseModel}, {"sin", builtinFunction},
	}
}

// domainRule gives the domain of some parameters. A key is builtin.parameter, builtin.* for every parameter of a
// builtin, or a bare name for that parameter in every builtin. A variadic parameter is named "...".
type domainRule struct {
	domain domain
	keys   string
}

// parameterDomains lists what the builtins' docs allow. A parameter that is not listed must reject every probe, as a
// count, a choice among strings or a list of fixed size does.
func parameterDomains() []domainRule {
	return []domainRule{
		{zero, "seed seed.n zeros.n ones.n warmup degree figure"},
		{positive, "c precision tol weight dof timeout margin max_step"},
		{positive | infinite, "nu"},
		{positive | anyString, "time"},
		{positive | zero, "lambda"},
		{positive | zero | infinite, "near.tol"},
		{positive | zero, "atol"},
		{positive | finiteVector, "sd var scale rate shape sdlog step length gamma beta.* lognormal.mean student.dof"},
		{positive | finiteVector | zero | mask, "weights"},
		{positive | finiteVector | zero | distribution, "process"},
		{finiteNumber, "t0 from to"},
		{finiteValues, "mean meanlog loc mode start at b db quantiles values which given quantile.p"},
		{bounds, "lo hi above below"},
		{finiteValues | boolean, "y0 times args"},
		{finiteValues | finiteMatrix | distribution, "mcmc.start pmc.start variational.start"},
		{finiteNumber | boolean | distribution, "joint...."},
		{finiteVector | emptyArray, "skip"},
		{anyVector | anyString | mixedList, "missing"},
		{boolean, "shapley within header derivatives pca.scale"},
		{boolean | mask | matrixMask | emptyArray, "mask"},
		{anyString, "path file title name dir cache template input output group by sheet sep decimal config"},
		{anyString | boolean, "log"},
		{anyString | builtinFunction, "help.name"},
		{anyString | finiteValues | emptyArray | finiteMatrix, "plot.x plot.y"},
		{names, "command url markers inputs outputs covariates files labels numbers options hold ordered simplex"},
		{finiteMatrix, "A cov corr"},
		{finiteVector | finiteMatrix | anyTable, "lsq.A ridge.A pca.A collinearity.A"},
		{finiteVector | finiteMatrix | mask | matrixMask, "solve.b"},
		{dataSet, "y x data candidates table more"},
		{dataSet | emptyArray, "d"},
		{dataSet | notANumber | nanVector | emptyArray, "predictive.data particlefilter.y"}, // NaN is a missing observation
		{dataSet | distribution, "partialcor.x"},
		{anyTable, "t along"},
		{names, "profile_likelihood.parameters"},
		{distribution, "X X0 law prior other"},
		{modelOrMatrix, "g f observe particlefilter.step"},
		{modelOrMatrix | distribution, "logdensity likelihood"},
		{inverseProblem, "p"},
		{inverseProblem | distribution, "entropy.p"},
		{positive | zero | finiteVector | mask | distribution | noiseModel | anyString | mixedList, "noise"},
		{positive | zero | finiteVector | mask | distribution, "additive proportional power"},
		{positive | finiteVector | distribution, "share lognormal_noise.sd student_noise.* correlated_noise.sd correlated_noise.length"},
		{anyString, "output_column correlated_noise.along"},
		{bounds | anyString | mixedList, "censored_below censored_above"},
		{anyArray, `sin.* cos.* tan.* asin.* acos.* atan.* atan2.* sinh.* cosh.* tanh.* exp.* expm1.* log.* log1p.* log10.* sqrt.*
			abs.* sign.* floor.* ceil.* mod.* erf.* lgamma.* min.* max.* isnan.* sum.* prod.* diag.* columns.* concat.* transpose.*
			dot.* times.* norm.* near.* logpdf.x cdf.x evaluate.points jacobian.x`},
		{anyVector | anyString | anyTable, "sort.x unique.x"},
		{anyVector, "cumsum.x diff.x"},
		{bounds, "argmin.x argmax.x"},
		{anyArray, "round.x interp.x logsumexp.x reshape.x"},
		{zero | negative, "digits"},
		{boolean, "descending"},
		{finiteValues, "beta.lo beta.hi xs ys"},
		{zero | finiteVector | mask, "binomial.n binomial.p"},
		{builtinFunction | modelOrMatrix, "aggregate.f pivot_table.f"},
		{anyVector | boolean | anyString, "table.... append...."},
		{anyArray | anyString | anyTable, "write.x"},
		{anyArray | anyString | anyTable | mixedList | matrixStack, "len.x"},
		{anyArray | anyTable | distribution, "mean.* sd.* variance.* cov.* cor.* quantile.x"},
		{anyValue, "print.* text.x json.x report...."},
	}
}

// lookupDomain returns the domain of a parameter by the most specific key of parameterDomains that matches.
func lookupDomain(builtin, parameter string) domain {
	for _, key := range []string{builtin + "." + parameter, builtin + ".*", parameter} {
		for _, rule := range parameterDomains() {
			if slices.Contains(strings.Fields(rule.keys), key) {
				return rule.domain
			}
		}
	}
	return 0
}

func TestDomainKeysNameDeclaredParameters(t *testing.T) {
	declared := map[string]bool{}
	for _, name := range stdlib.Names() {
		declared[name+".*"], declared[name+"...."] = true, strings.Contains(stdlib.Lookup(name).Signature, "...")
		for _, parameter := range stdlib.Lookup(name).Parameters() {
			declared[parameter], declared[name+"."+parameter] = true, true
		}
	}
	for _, rule := range parameterDomains() {
		for key := range strings.FieldsSeq(rule.keys) {
			if !declared[key] {
				t.Errorf("%s is not declared, or is listed twice", key)
			}
			delete(declared, key)
		}
	}
}
