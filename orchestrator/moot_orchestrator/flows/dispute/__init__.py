"""Having a finding verified again, with a fact that its verifiers lacked."""
