// Stochastic volatility for TMB, with h integrated out.
#include <TMB.hpp>

template <class Type> Type objective_function<Type>::operator()() {
  DATA_VECTOR(y);
  PARAMETER(log_scale);
  PARAMETER(atanh_phi);
  PARAMETER(log_sigma);
  PARAMETER_VECTOR(h);
  Type scale = exp(log_scale), phi = tanh(atanh_phi), sigma = exp(log_sigma);
  Type nll = -dnorm(h(0), Type(0), sigma / sqrt(1 - phi * phi), true);
  for (int t = 1; t < y.size(); t++) nll -= dnorm(h(t), phi * h(t - 1), sigma, true);
  for (int t = 0; t < y.size(); t++) nll -= dnorm(y(t), Type(0), scale * exp(h(t) / 2), true);
  ADREPORT(scale);
  ADREPORT(phi);
  ADREPORT(sigma);
  return nll;
}
