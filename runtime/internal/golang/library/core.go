package library

import (
	"github.com/wellposed/wellposed/stdlib/calibrate"
	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/external"
	"github.com/wellposed/wellposed/stdlib/gaussian"
	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/posed"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/sensitivity"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// corePackages is the allow list of this module's packages and names: the entry points that the manual shows, their
// options and results, and what builds their arguments. The exported fields and methods of a listed type come with it.
// Each key must equal the name that it refers to, and a func that uses files, programs or the network needs a permission.
func corePackages() map[string]packageEntry {
	return map[string]packageEntry{
		CorePrefix + "calibrate": {"calibrate", requirements{}, func() symbols {
			return symbols{
				"Calibrate": calibrate.Calibrate,

				"Method":  typeName{(*calibrate.Method)(nil)},
				"Options": typeName{(*calibrate.Options)(nil)},
				"Result":  typeName{(*calibrate.Result)(nil)},

				"Bayes": typedConstant{calibrate.Bayes},
				"KOH":   typedConstant{calibrate.KOH},
				"L2":    typedConstant{calibrate.L2},
			}
		}},
		CorePrefix + "dist": {"dist", requirements{}, func() symbols {
			return symbols{
				"Beta":                 dist.Beta,
				"Fixed":                dist.Fixed,
				"Gamma":                dist.Gamma,
				"GammaWithScale":       dist.GammaWithScale,
				"Gaussian":             dist.Gaussian,
				"Gumbel":               dist.Gumbel,
				"Independent":          dist.Independent,
				"Joint":                dist.Joint,
				"KL":                   dist.KL,
				"Lognormal":            dist.Lognormal,
				"LognormalWithMoments": dist.LognormalWithMoments,
				"Mixture":              dist.Mixture,
				"Normal":               dist.Normal,
				"NormalWithVariance":   dist.NormalWithVariance,
				"Of":                   dist.Of,
				"Student":              dist.Student,
				"Triangular":           dist.Triangular,
				"Truncate":             dist.Truncate,
				"Uniform":              dist.Uniform,
				"Weibull":              dist.Weibull,

				"Family":   typeName{(*dist.Family)(nil)},
				"Law":      typeName{(*dist.Law)(nil)},
				"Marginal": typeName{(*dist.Marginal)(nil)},

				"Diagonal": typedConstant{dist.Diagonal},
				"Full":     typedConstant{dist.Full},
				"Scale":    typedConstant{dist.Scale},
			}
		}},
		CorePrefix + "emulate": {"emulate", requirements{}, func() symbols {
			return symbols{
				"Emulator": typeName{(*emulate.Emulator)(nil)},
			}
		}},
		CorePrefix + "external": {"external", requirements{Files: true, Programs: true, Network: true}, func() symbols {
			return symbols{
				"New":      external.New,
				"NewCache": external.NewCache,
				"Serve":    external.Serve,

				"Cache":         typeName{(*external.Cache)(nil)},
				"Options":       typeName{(*external.Options)(nil)},
				"Program":       typeName{(*external.Program)(nil)},
				"ServerOptions": typeName{(*external.ServerOptions)(nil)},
				"SlurmOptions":  typeName{(*external.SlurmOptions)(nil)},
			}
		}},
		CorePrefix + "gaussian": {"gaussian", requirements{}, func() symbols {
			return symbols{
				"Estimate": typeName{(*gaussian.Estimate)(nil)},
			}
		}},
		CorePrefix + "invert": {"invert", requirements{}, func() symbols {
			return symbols{
				"Solve": invert.Solve,

				"Method":  typeName{(*invert.Method)(nil)},
				"NIW":     typeName{(*invert.NIW)(nil)},
				"Options": typeName{(*invert.Options)(nil)},
				"Result":  typeName{(*invert.Result)(nil)},
				"Sampled": typeName{(*invert.Sampled)(nil)},
				"Sense":   typeName{(*invert.Sense)(nil)},

				"Bayes":  typedConstant{invert.Bayes},
				"ECME":   typedConstant{invert.ECME},
				"Fisher": typedConstant{invert.Fisher},
				"ML":     typedConstant{invert.ML},
				"SAEM":   typedConstant{invert.SAEM},
				"SEM":    typedConstant{invert.SEM},
				"Sobol":  typedConstant{invert.Sobol},
			}
		}},
		CorePrefix + "linearize": {"linearize", requirements{}, func() symbols {
			return symbols{
				"Result": typeName{(*linearize.Result)(nil)},
			}
		}},
		CorePrefix + "mcmc": {"mcmc", requirements{}, func() symbols {
			return symbols{
				"Filter":      mcmc.Filter,
				"OfLaw":       mcmc.OfLaw,
				"PMC":         mcmc.PMC,
				"Run":         mcmc.Run,
				"Sample":      mcmc.Sample,
				"Summarize":   mcmc.Summarize,
				"Variational": mcmc.Variational,

				"Approximation": typeName{(*mcmc.Approximation)(nil)},
				"Chain":         typeName{(*mcmc.Chain)(nil)},
				"FilterOptions": typeName{(*mcmc.FilterOptions)(nil)},
				"Method":        typeName{(*mcmc.Method)(nil)},
				"Options":       typeName{(*mcmc.Options)(nil)},
				"PMCOptions":    typeName{(*mcmc.PMCOptions)(nil)},
				"Plan":          typeName{(*mcmc.Plan)(nil)},
				"Population":    typeName{(*mcmc.Population)(nil)},
				"Posterior":     typeName{(*mcmc.Posterior)(nil)},
				"Result":        typeName{(*mcmc.Result)(nil)},
				"Start":         typeName{(*mcmc.Start)(nil)},
				"Step":          typeName{(*mcmc.Step)(nil)},
				"System":        typeName{(*mcmc.System)(nil)},
				"Target":        typeName{(*mcmc.Target)(nil)},
				"Track":         typeName{(*mcmc.Track)(nil)},

				"Adaptive":   typedConstant{mcmc.Adaptive},
				"Gibbs":      typedConstant{mcmc.Gibbs},
				"Grand":      typedConstant{mcmc.Grand},
				"Haario":     typedConstant{mcmc.Haario},
				"Metropolis": typedConstant{mcmc.Metropolis},
				"SCAM":       typedConstant{mcmc.SCAM},

				"NoWarmup": newUntypedConstant(mcmc.NoWarmup),
			}
		}},
		CorePrefix + "model": {"model", requirements{}, func() symbols {
			return symbols{
				"EvaluatePoint": model.EvaluatePoint,
				"EvaluateRows":  model.EvaluateRows,
				"Func":          model.Func,
				"NewBlock":      model.NewBlock,

				"Block":     typeName{(*model.Block)(nil)},
				"Model":     typeName{(*model.Model)(nil)},
				"PointFunc": typeName{(*model.PointFunc)(nil)},
				"Signature": typeName{(*model.Signature)(nil)},
			}
		}},
		CorePrefix + "parallel": {"parallel", requirements{}, func() symbols {
			return symbols{
				"NewPool": parallel.NewPool,

				"Pool": typeName{(*parallel.Pool)(nil)},
			}
		}},
		CorePrefix + "posed": {"posed", requirements{}, func() symbols {
			return symbols{
				"Check":             posed.Check,
				"Design":            posed.Design,
				"DesignWithinGroup": posed.DesignWithinGroup,
				"Entropy":           posed.Entropy,
				"Fisher":            posed.Fisher,
				"Hadamard":          posed.Hadamard,
				"Identifiable":      posed.Identifiable,
				"KL":                posed.KL,
				"Sobol":             posed.Sobol,

				"EntropyResult":      typeName{(*posed.EntropyResult)(nil)},
				"Finding":            typeName{(*posed.Finding)(nil)},
				"FisherResult":       typeName{(*posed.FisherResult)(nil)},
				"HadamardResult":     typeName{(*posed.HadamardResult)(nil)},
				"IdentifiableResult": typeName{(*posed.IdentifiableResult)(nil)},
				"KLResult":           typeName{(*posed.KLResult)(nil)},
				"Options":            typeName{(*posed.Options)(nil)},
				"Plan":               typeName{(*posed.Plan)(nil)},
				"Remedy":             typeName{(*posed.Remedy)(nil)},
				"Result":             typeName{(*posed.Result)(nil)},
				"SobolResult":        typeName{(*posed.SobolResult)(nil)},

				"Exact":           newUntypedConstant(posed.Exact),
				"IllConditioned":  newUntypedConstant(posed.IllConditioned),
				"IllPosed":        newUntypedConstant(posed.IllPosed),
				"Linear":          newUntypedConstant(posed.Linear),
				"NotIdentifiable": newUntypedConstant(posed.NotIdentifiable),
				"Undecided":       newUntypedConstant(posed.Undecided),
				"WellPosed":       newUntypedConstant(posed.WellPosed),
			}
		}},
		CorePrefix + "problem": {"problem", requirements{}, func() symbols {
			return symbols{
				"New": problem.New,

				"Noise":   typeName{(*problem.Noise)(nil)},
				"Problem": typeName{(*problem.Problem)(nil)},
				"Spec":    typeName{(*problem.Spec)(nil)},
			}
		}},
		CorePrefix + "regress": {"regress", requirements{}, func() symbols {
			return symbols{
				"NewMatern": regress.NewMatern,

				"Collinearity": typeName{(*regress.Collinearity)(nil)},
				"Components":   typeName{(*regress.Components)(nil)},
				"Damped":       typeName{(*regress.Damped)(nil)},
				"Fitted":       typeName{(*regress.Fitted)(nil)},
				"Kriging":      typeName{(*regress.Kriging)(nil)},
				"Linear":       typeName{(*regress.Linear)(nil)},
				"Matern":       typeName{(*regress.Matern)(nil)},
				"Perturbation": typeName{(*regress.Perturbation)(nil)},
				"Prediction":   typeName{(*regress.Prediction)(nil)},
				"Predictions":  typeName{(*regress.Predictions)(nil)},
			}
		}},
		CorePrefix + "sensitivity": {"sensitivity", requirements{}, func() symbols {
			return symbols{
				"Propagation": typeName{(*sensitivity.Propagation)(nil)},
				"Result":      typeName{(*sensitivity.Result)(nil)},
			}
		}},
		CorePrefix + "stream": {"stream", requirements{}, func() symbols {
			return symbols{
				"Progress": typeName{(*stream.Progress)(nil)},
				"Seed":     typeName{(*stream.Seed)(nil)},
				"Settings": typeName{(*stream.Settings)(nil)},
			}
		}},
		CorePrefix + "table": {"table", requirements{Files: true}, func() symbols {
			return symbols{
				"New":       table.New,
				"Parse":     table.Parse,
				"ReadFile":  table.ReadFile,
				"WriteFile": table.WriteFile,

				"Column":      typeName{(*table.Column)(nil)},
				"Header":      typeName{(*table.Header)(nil)},
				"ReadOptions": typeName{(*table.ReadOptions)(nil)},
				"Table":       typeName{(*table.Table)(nil)},

				"FindHeader": typedConstant{table.FindHeader},
				"HasHeader":  typedConstant{table.HasHeader},
				"NoHeader":   typedConstant{table.NoHeader},
			}
		}},
	}
}
