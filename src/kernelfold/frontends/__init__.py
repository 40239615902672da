"""The front ends. Each fills the role `compiler.roles.Frontend`, and imports no back end."""
