# @package _global_
# The recipe of the model that ships in the package. docs/aia.md has the command.
name: morphlight-aia
labels: fit
credit: >-
  Pictures: the Face Research Lab London Set (DeBruine & Jones 2017, doi:10.6084/m9.figshare.5047666; CC BY 4.0), whose
  consent is narrower than its licence: it covers use in lab and web studies, altered or not, and to illustrate
  research; and portraits of the US Congress (US Government Printing Office, collected in
  github.com/unitedstates/images; public domain).
appearance:
  identity_modes: 150
lighting:
  people: 20
